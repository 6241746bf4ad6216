package control

import (
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// folderName is the folder's name in a runtime folder.
	folderName = "confine"
	// linkPrefix names a link in Shared to a folder that nothing else would lead a run to.
	linkPrefix = ".elsewhere-"
	maxNames   = 4096
)

// Shared is the caller's folder in /tmp.
func Shared() string { return "/tmp/confine-" + strconv.Itoa(os.Geteuid()) }

func usual() string { return "/run/user/" + strconv.Itoa(os.Geteuid()) + "/" + folderName }

// Folder is where this process looks for sessions. After su, XDG_RUNTIME_DIR may be another user's.
func Folder() string {
	var stat unix.Stat_t
	runtime := os.Getenv("XDG_RUNTIME_DIR")
	if filepath.IsAbs(runtime) && unix.Stat(runtime, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR && int(stat.Uid) == os.Geteuid() {
		return filepath.Join(runtime, folderName)
	}
	return Shared()
}

// Folders lists where the caller's sessions may be, whatever environment they were started in.
func Folders() []string {
	folders := []string{Shared(), usual(), Folder()}
	for _, name := range names(Shared()) {
		if !strings.HasPrefix(name, linkPrefix) {
			continue
		}
		if target, err := os.Readlink(Shared() + "/" + name); err == nil && filepath.Base(target) == folderName && InUse(target) {
			folders = append(folders, target)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// Open opens a folder that only the caller can use, and refuses any other.
func Open(folder string) (*os.File, error) {
	fd, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil, errors.New("it is a link or a file")
	} else if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	switch err = unix.Fstat(fd, &stat); {
	case err != nil:
	case int(stat.Uid) != os.Geteuid():
		err = fmt.Errorf("it belongs to user %d", stat.Uid)
	case stat.Mode&0o077 != 0:
		err = fmt.Errorf("its mode is %o, which lets others in", stat.Mode&0o777)
	default:
		return os.NewFile(uintptr(fd), folder), nil
	}
	unix.Close(fd)
	return nil, err
}

func names(folder string) []string {
	dir, err := Open(folder)
	if err != nil {
		return nil // No session starts in such a folder.
	}
	defer dir.Close()
	listed, _ := dir.Readdirnames(maxNames) // An empty folder is an error too.
	return listed
}

// Announce tells runs with another XDG_RUNTIME_DIR of a folder that is in use, until withdraw is called.
func Announce(folder, session string) (withdraw func(), err error) {
	if folder == Shared() || folder == usual() {
		return func() {}, nil
	}
	_ = os.Mkdir(Shared(), 0o700) // Open says what is wrong.
	dir, err := Open(Shared())
	if err != nil {
		return nil, fmt.Errorf("use %q: %w", Shared(), err)
	}
	defer dir.Close()
	for _, name := range names(Shared()) {
		link := Shared() + "/" + name
		if target, err := os.Readlink(link); err == nil && strings.HasPrefix(name, linkPrefix) && !InUse(target) {
			_ = os.Remove(link) // One that stays is ignored.
		}
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, folder, "/", session) // A hash never fails.
	link := fmt.Sprintf("%s/%s%x", Shared(), linkPrefix, hash.Sum64())
	if err := os.Symlink(folder, link); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return func() { _ = os.Remove(link) }, nil
}

// InUse reports whether a session lives in folder.
func InUse(folder string) bool {
	return slices.ContainsFunc(names(folder), func(name string) bool {
		return strings.HasSuffix(name, LockSuffix) && locked(folder+"/"+name, unix.O_WRONLY|unix.O_NOFOLLOW)
	})
}

// callersByte is the part of a file that this user's locks cover.
func callersByte(kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: 1<<40 + int64(os.Geteuid()), Len: 1}
}

func locked(name string, flags int) bool {
	fd, err := unix.Open(name, flags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	lock := callersByte(unix.F_WRLCK)
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}

// Lock takes a session's lock file, until it is closed. It fails with EAGAIN if another has it.
func Lock(file *os.File) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, callersByte(unix.F_WRLCK))
}

// Claim says, until the file is closed, that a run can change everything in a writable folder.
// A run claims before it asks InUse, and a session locks before it asks Claimed, so one sees the other.
func Claim(writable string) (*os.File, error) {
	dir, err := os.OpenFile(writable, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.FcntlFlock(dir.Fd(), unix.F_OFD_SETLK, callersByte(unix.F_RDLCK)); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// Claimed returns a folder above folder that a run has claimed, or nothing.
func Claimed(folder string) string {
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	for above := filepath.Dir(folder); above != "/"; above = filepath.Dir(above) {
		if unix.Access(above, unix.W_OK) == nil && locked(above, unix.O_RDONLY|unix.O_DIRECTORY) {
			return above
		}
	}
	return ""
}
