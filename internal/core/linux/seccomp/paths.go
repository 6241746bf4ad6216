//go:build linux && (amd64 || arm64)

package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// Effect is what a call does to a path.
type Effect uint8

// The effects. Those from SetMode on change metadata.
const (
	Opens Effect = iota
	Runs
	Creates
	Removes
	Renames
	Links
	Truncates
	SetMode
	SetOwner
	SetTimes
	SetAttribute
	RemoveAttribute
	SetFlags
)

// Metadata reports whether e changes metadata rather than names or content.
func (e Effect) Metadata() bool { return e >= SetMode }

// None is the position of an argument that a call does not have.
const None = -1

// Place is the positions of the arguments that name a file: a descriptor, a
// path, or a path relative to a descriptor.
type Place struct {
	FD, Path int
}

// PathCall describes the arguments of a call on a path.
type PathCall struct {
	Nr     int64
	Effect Effect
	At     Place
	// To is the new name, for Renames and Links.
	To Place
	// Follows says that a final link is followed, unless a flag says otherwise.
	Follows bool
	// Flags is the position of the O_, AT_ or RENAME_ flags.
	Flags int
	// Value is the position of the first argument that says what to set.
	Value int
}

var (
	path0, path1, fd0 = Place{None, 0}, Place{None, 1}, Place{0, None}
	at0, at1, at2     = Place{0, 1}, Place{1, 2}, Place{2, 3}
	nowhere           = Place{None, None}
)

// PathCalls is every call that opens or changes a file by name, or changes its metadata.
var PathCalls = []PathCall{
	{sys.Open, Opens, path0, nowhere, true, 1, 2},
	{sys.Creat, Opens, path0, nowhere, true, None, 1},
	{unix.SYS_OPENAT, Opens, at0, nowhere, true, 2, 3},
	{unix.SYS_OPENAT2, Opens, at0, nowhere, true, None, None},
	{unix.SYS_EXECVE, Runs, path0, nowhere, true, None, None},
	{unix.SYS_EXECVEAT, Runs, at0, nowhere, true, 4, None},

	{sys.Mkdir, Creates, path0, nowhere, false, None, None},
	{unix.SYS_MKDIRAT, Creates, at0, nowhere, false, None, None},
	{sys.Mknod, Creates, path0, nowhere, false, None, 1},
	{unix.SYS_MKNODAT, Creates, at0, nowhere, false, None, 2},
	{sys.Symlink, Creates, path1, nowhere, false, None, None},
	{unix.SYS_SYMLINKAT, Creates, at1, nowhere, false, None, None},
	{sys.Unlink, Removes, path0, nowhere, false, None, None},
	{sys.Rmdir, Removes, path0, nowhere, false, None, None},
	{unix.SYS_UNLINKAT, Removes, at0, nowhere, false, 2, None},
	{sys.Rename, Renames, path0, path1, false, None, None},
	{unix.SYS_RENAMEAT, Renames, at0, at2, false, None, None},
	{unix.SYS_RENAMEAT2, Renames, at0, at2, false, 4, None},
	{sys.Link, Links, path0, path1, false, None, None},
	{unix.SYS_LINKAT, Links, at0, at2, false, 4, None},
	{unix.SYS_TRUNCATE, Truncates, path0, nowhere, true, None, 1},

	{sys.Chmod, SetMode, path0, nowhere, true, None, 1},
	{unix.SYS_FCHMOD, SetMode, fd0, nowhere, true, None, 1},
	{unix.SYS_FCHMODAT, SetMode, at0, nowhere, true, None, 2},
	{unix.SYS_FCHMODAT2, SetMode, at0, nowhere, true, 3, 2},
	{sys.Chown, SetOwner, path0, nowhere, true, None, 1},
	{sys.Lchown, SetOwner, path0, nowhere, false, None, 1},
	{unix.SYS_FCHOWN, SetOwner, fd0, nowhere, true, None, 1},
	{unix.SYS_FCHOWNAT, SetOwner, at0, nowhere, true, 4, 2},
	{sys.Utime, SetTimes, path0, nowhere, true, None, 1},
	{sys.Utimes, SetTimes, path0, nowhere, true, None, 1},
	{sys.Futimesat, SetTimes, at0, nowhere, true, None, 2},
	{unix.SYS_UTIMENSAT, SetTimes, at0, nowhere, true, 3, 2},
	{unix.SYS_SETXATTR, SetAttribute, path0, nowhere, true, None, 1},
	{unix.SYS_LSETXATTR, SetAttribute, path0, nowhere, false, None, 1},
	{unix.SYS_FSETXATTR, SetAttribute, fd0, nowhere, true, None, 1},
	{unix.SYS_SETXATTRAT, SetAttribute, at0, nowhere, true, 2, 3},
	{unix.SYS_REMOVEXATTR, RemoveAttribute, path0, nowhere, true, None, 1},
	{unix.SYS_LREMOVEXATTR, RemoveAttribute, path0, nowhere, false, None, 1},
	{unix.SYS_FREMOVEXATTR, RemoveAttribute, fd0, nowhere, true, None, 1},
	{unix.SYS_REMOVEXATTRAT, RemoveAttribute, at0, nowhere, true, 2, 3},
	{unix.SYS_FILE_SETATTR, SetFlags, at0, nowhere, true, 4, 2},
}

// setFlagsIoctl is the two requests that set a file's inode flags.
var setFlagsIoctl = PathCall{unix.SYS_IOCTL, SetFlags, fd0, nowhere, true, None, 2}
