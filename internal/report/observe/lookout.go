//go:build linux && (amd64 || arm64)

package observe

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// lookout follows names in few system calls, for the listener's thread alone.
type lookout struct {
	// root is the run's root folder, or zero until a thread has shown it.
	root int
	// entries holds the folder in /proc of each thread that has called lately.
	entries map[sys.Tracee]int
	link    []byte
	// seen is the last path that was looked up, and seenType its type.
	seen     string
	seenType uint32
}

// Beside S_IFREG and its kind.
const (
	missing = 0
	unknown = 1
)

// walk is decode.Walk. It takes a name as text if the kernel finds no link in it.
func (l *lookout) walk(th *ptrace.Thread, base, name string, follow bool) decode.Location {
	l.seen = ""
	if l.root == 0 {
		root, err := unix.Open(th.Proc("/root"), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return decode.Location{Err: err}
		}
		l.root = root
	}
	whole := name
	if name[0] != '/' {
		folder := l.folder(th, base)
		if folder == "" {
			return decode.Walk(th, base, name, follow)
		}
		whole = folder + "/" + name
	}
	clean, kind := path.Clean(whole), uint32(unix.S_IFLNK)
	switch {
	case plan.Within(clean, "/proc"): // Its self is not the thread's.
	case strings.Contains(name, "/"):
		kind = l.withoutLinks(whole)
	case !follow:
		return decode.Location{Path: clean}
	default:
		kind = l.lstat(clean)
	}
	if kind == unknown || kind == unix.S_IFLNK {
		return decode.Walk(th, base, name, follow)
	}
	l.seen, l.seenType = clean, kind
	return decode.Location{Path: clean, Follow: follow}
}

// entry returns the thread's folder in /proc, or -1. That of a dead thread leads nowhere.
func (l *lookout) entry(th *ptrace.Thread) int {
	const most = 16
	if fd, known := l.entries[th.ID]; known {
		return fd
	}
	if l.entries == nil || len(l.entries) == most {
		l.closeEntries()
	}
	fd, err := unix.Open(th.Proc(""), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	l.entries[th.ID] = fd
	return fd
}

// folder returns the path of a thread's working folder or descriptor, if it plainly has one.
func (l *lookout) folder(th *ptrace.Thread, base string) string {
	l.link = slices.Grow(l.link[:0], unix.PathMax)[:unix.PathMax]
	n, err := unix.Readlinkat(l.entry(th), base[1:], l.link)
	if err != nil || l.link[0] != '/' || bytes.HasSuffix(l.link[:n], []byte(" (deleted)")) {
		return ""
	}
	return string(l.link[:n])
}

// isReadableEntry reports whether name, in a thread's folder, is a file or a folder that has a right to read.
func (l *lookout) isReadableEntry(th *ptrace.Thread, base, name string) bool {
	var stat unix.Stat_t
	kind := typeOf(&stat, unix.Fstatat(l.entry(th), base[1:]+"/"+name, &stat, unix.AT_SYMLINK_NOFOLLOW))
	return (kind == unix.S_IFREG || kind == unix.S_IFDIR) && stat.Mode&0o444 != 0
}

// fileType is for a path that walk has returned.
func (l *lookout) fileType(name string) uint32 {
	if name == l.seen {
		return l.seenType
	}
	return l.lstat(name)
}

func (l *lookout) lstat(name string) uint32 {
	var stat unix.Stat_t
	return typeOf(&stat, unix.Fstatat(l.root, "."+name, &stat, unix.AT_SYMLINK_NOFOLLOW))
}

func (l *lookout) withoutLinks(name string) uint32 {
	var stat unix.Stat_t
	fd, err := unix.Openat2(l.root, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_IN_ROOT})
	if err == nil {
		err = unix.Fstat(fd, &stat)
		unix.Close(fd)
	}
	return typeOf(&stat, err)
}

func typeOf(stat *unix.Stat_t, err error) uint32 {
	switch {
	case err == nil:
		return stat.Mode & unix.S_IFMT
	case errors.Is(err, unix.ENOENT):
		return missing
	default:
		return unknown
	}
}

func (l *lookout) closeEntries() {
	for _, fd := range l.entries {
		unix.Close(fd)
	}
	l.entries = map[sys.Tracee]int{}
}

func (l *lookout) close() {
	l.closeEntries()
	if l.root != 0 {
		unix.Close(l.root)
	}
}
