//go:build linux && (amd64 || arm64)

package observe

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/plan"
)

// lookout follows names in few system calls, for the listener's thread alone.
type lookout struct {
	// root is the run's root folder, or zero until a thread has shown it.
	root int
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
		folder := decode.Describe(th.Proc(base))
		if folder.Err != nil || !path.IsAbs(folder.Path) || strings.HasSuffix(folder.Path, " (deleted)") {
			return decode.Location{Err: unix.ENOTSUP}
		}
		whole = folder.Path + "/" + name
	}
	clean, kind := path.Clean(whole), uint32(unix.S_IFLNK)
	switch {
	case plan.Within(clean, "/proc"): // Its self is not the thread's.
	case strings.Contains(name, "/"):
		kind = l.withoutLinks(whole)
	default:
		kind = l.lstat(clean)
	}
	if kind == unknown || kind == unix.S_IFLNK {
		return decode.Walk(th, base, name, follow)
	}
	l.seen, l.seenType = clean, kind
	return decode.Location{Path: clean, Follow: follow}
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

func (l *lookout) close() {
	if l.root != 0 {
		unix.Close(l.root)
	}
}
