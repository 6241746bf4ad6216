//go:build linux && (amd64 || arm64)

package decode

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// maxPath bounds the paths that the tracer follows. The kernel takes and gives
// only PathMax bytes at once, but a tree can be deeper than that.
const maxPath = 64 << 10

// openInSteps is openat2 for a name of up to maxPath bytes.
func openInSteps(folder int, name string, flags int, resolve uint64) (int, error) {
	if len(name) < unix.PathMax {
		return unix.Openat2(folder, name, &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: resolve})
	}
	cut := strings.LastIndexByte(name[:unix.PathMax], '/')
	if cut <= 0 || len(name) > maxPath {
		return 0, unix.ENAMETOOLONG
	}
	next, err := openInSteps(folder, name[:cut], unix.O_PATH, resolve)
	if err != nil {
		return 0, err
	}
	defer unix.Close(next)
	return openInSteps(next, name[cut+1:], flags, resolve)
}

// OpenLong opens a path of the host's, however long it is.
func OpenLong(name string, flags int) (int, error) { return openInSteps(unix.AT_FDCWD, name, flags, 0) }

// Shorten returns a name for the same file that the kernel accepts, until release is called.
func Shorten(name string) (short string, release func()) {
	if len(name) < unix.PathMax {
		return name, func() {}
	}
	cut := strings.LastIndexByte(name, '/')
	fd, err := OpenLong(name[:max(cut, 0)], unix.O_PATH)
	if err != nil {
		return name, func() {} // Its use fails in turn.
	}
	folder := &Handle{FD: fd}
	return folder.Name() + name[cut:], folder.Close
}

func readLink(name string) (string, error) {
	short, release := Shorten(name)
	defer release()
	return os.Readlink(short)
}

// pathOf returns the path of the file behind a descriptor's entry in /proc.
func pathOf(descriptor string) (string, error) {
	where, err := os.Readlink(descriptor)
	if !errors.Is(err, unix.ENAMETOOLONG) {
		return where, err
	}
	fd, err := unix.Open(descriptor, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	file := &Handle{FD: fd}
	defer file.Close()
	switch {
	case file.ReadStat() != nil:
	case file.Is(unix.S_IFDIR):
		where = pathByClimbing(file, maxPath-unix.PathMax)
	case file.Is(unix.S_IFREG):
		where = pathByMapping(file)
	}
	if where == "" {
		return "", unix.ENAMETOOLONG
	}
	return where, nil
}

// pathByClimbing finds a folder's name in each parent, until the kernel can name
// the rest. It gives up, with no path, after room bytes.
func pathByClimbing(folder *Handle, room int) string {
	below, at := "", folder
	for len(below) < room {
		fd, err := unix.Openat(at.FD, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			break
		}
		parent := &Handle{FD: fd}
		name := nameIn(parent, at)
		if at != folder {
			at.Close()
		}
		at = parent
		if name == "" || at.ReadStat() != nil {
			break
		}
		below = "/" + name + below
		if above, err := os.Readlink(at.Name()); err == nil {
			at.Close()
			return above + below
		}
	}
	if at != folder {
		at.Close()
	}
	return ""
}

func nameIn(parent, folder *Handle) string {
	entries, _ := os.ReadDir(parent.Name()) // A folder that cannot be listed shows no name.
	for _, entry := range entries {
		var found Handle
		if entry.IsDir() && unix.Statx(parent.FD, entry.Name(), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO, &found.Stat) == nil && found.ID() == folder.ID() {
			return entry.Name()
		}
	}
	return ""
}

// pathByMapping reads a file's path from the list of mappings, where its length has no bound.
func pathByMapping(file *Handle) string {
	fd, err := unix.Open(file.Name(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NOATIME) // For another owner's file, the mapping counts as a read.
	listed := sys.MappedPath(fd)
	// The list shows a newline as these four characters, which a name can also hold.
	const newline = `\012`
	if !strings.Contains(listed, newline) {
		return listed
	}
	for _, name := range []string{listed, strings.ReplaceAll(listed, newline, "\n")} {
		if leadsTo(name, file) {
			return name
		}
	}
	return ""
}

// leadsTo reports whether name is a path of file that passes through no link.
func leadsTo(name string, file *Handle) bool {
	fd, err := openInSteps(unix.AT_FDCWD, name, unix.O_PATH, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return false
	}
	found := &Handle{FD: fd}
	defer found.Close()
	return found.ReadStat() == nil && found.ID() == file.ID()
}
