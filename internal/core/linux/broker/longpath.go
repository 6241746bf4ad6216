//go:build linux && (amd64 || arm64)

package broker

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

func openLong(name string, flags int) (int, error) { return openInSteps(unix.AT_FDCWD, name, flags, 0) }

// shorten returns a name for the same file that the kernel accepts, until release is called.
func shorten(name string) (short string, release func()) {
	if len(name) < unix.PathMax {
		return name, func() {}
	}
	cut := strings.LastIndexByte(name, '/')
	fd, err := openLong(name[:max(cut, 0)], unix.O_PATH)
	if err != nil {
		return name, func() {} // Its use fails in turn.
	}
	folder := &handle{fd: fd}
	return folder.name() + name[cut:], folder.close
}

func readLink(name string) (string, error) {
	short, release := shorten(name)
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
	file := &handle{fd: fd}
	defer file.close()
	switch {
	case file.readStat() != nil:
	case file.is(unix.S_IFDIR):
		where = pathByClimbing(file, maxPath-unix.PathMax)
	case file.is(unix.S_IFREG):
		where = pathByMapping(file)
	}
	if where == "" {
		return "", unix.ENAMETOOLONG
	}
	return where, nil
}

// pathByClimbing finds a folder's name in each parent, until the kernel can name
// the rest. It gives up, with no path, after room bytes.
func pathByClimbing(folder *handle, room int) string {
	below, at := "", folder
	for len(below) < room {
		fd, err := unix.Openat(at.fd, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			break
		}
		parent := &handle{fd: fd}
		name := nameIn(parent, at)
		if at != folder {
			at.close()
		}
		at = parent
		if name == "" || at.readStat() != nil {
			break
		}
		below = "/" + name + below
		if above, err := os.Readlink(at.name()); err == nil {
			at.close()
			return above + below
		}
	}
	if at != folder {
		at.close()
	}
	return ""
}

func nameIn(parent, folder *handle) string {
	entries, _ := os.ReadDir(parent.name()) // A folder that cannot be listed shows no name.
	for _, entry := range entries {
		var found handle
		if entry.IsDir() && unix.Statx(parent.fd, entry.Name(), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO, &found.stat) == nil && found.id() == folder.id() {
			return entry.Name()
		}
	}
	return ""
}

// pathByMapping reads a file's path from the list of mappings, where its length has no bound.
func pathByMapping(file *handle) string {
	fd, err := unix.Open(file.name(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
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
func leadsTo(name string, file *handle) bool {
	fd, err := openInSteps(unix.AT_FDCWD, name, unix.O_PATH, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return false
	}
	found := &handle{fd: fd}
	defer found.close()
	return found.readStat() == nil && found.id() == file.id()
}
