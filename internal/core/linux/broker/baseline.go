//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// worksOutside reports whether a call that the kernel refused would have worked
// without the sandbox. The tracer's thread is the baseline: it has the caller's
// ids, the host's mounts and no capability. It asks, and changes nothing.
func (t *Tracer) worksOutside(th *thread, op *fileOp) bool {
	op = t.onHost(th, op)
	name := op.at.path
	if errors.Is(op.at.err, unix.ENOENT) && !exists(path.Dir(name)) {
		return false
	}
	stat, found := lstat(name)
	if op.at.folder && found && !isFolder(stat) {
		return false
	}
	switch op.Effect {
	case seccomp.Opens:
		return canOpen(name, op.flags)
	case seccomp.Creates:
		makesDevice := op.Value != seccomp.None && slices.Contains([]uint64{unix.S_IFCHR, unix.S_IFBLK}, op.value(0)&unix.S_IFMT)
		return !found && !makesDevice && canAdd(name)
	case seccomp.Removes:
		return found && canRemove(name, stat, op.flags&unix.AT_REMOVEDIR != 0)
	case seccomp.Renames:
		return t.seenOnlyInside(name, op.to.path) || found && canRename(name, stat, op.to.path, op.flags)
	case seccomp.Links:
		mayLink := owns(stat) || can(name, unix.R_OK|unix.W_OK)
		return t.seenOnlyInside(name, op.to.path) ||
			found && !isFolder(stat) && mayLink && !exists(op.to.path) && canAdd(op.to.path) && sameMount(name, op.to.path)
	case seccomp.Truncates:
		return found && stat.Mode&unix.S_IFMT == unix.S_IFREG && can(name, unix.W_OK)
	default:
		return found && !readOnly(name) && t.canSetMetadata(th, op, stat)
	}
}

// onHost returns op with the name that its file has outside the sandbox.
func (t *Tracer) onHost(th *thread, op *fileOp) *fileOp {
	outside := *op
	_, hidden := plan.Covering(t.plan.View.Hidden, op.at.path)
	entry, own := t.processEntry(op.at.path)
	switch {
	case own && entry != "":
		outside.at.path = th.proc(entry) // Every process of the run has the same entries.
	case hidden && op.at.follow:
		// A mask has no links, so the walk has not followed the host's.
		outside.at.path = cmp.Or(realPath(op.at.path), op.at.path)
	}
	return &outside
}

// processEntry is ownEntry for any process of the run that the host's /proc knows by another number.
func (t *Tracer) processEntry(name string) (entry string, own bool) {
	if t.plan.Isolation.Namespaced() && isProcessEntry(name) {
		name = "/proc/self" + strings.TrimLeft(strings.TrimPrefix(name, "/proc/"), "0123456789")
	}
	return ownEntry(name)
}

func isProcessEntry(name string) bool {
	rest, inProc := strings.CutPrefix(name, "/proc/")
	return inProc && rest != "" && '0' <= rest[0] && rest[0] <= '9'
}

// mayInspect tries a file about a process, where the kernel asks for more than
// its mode shows. The tracer's right to trace must not open another user's.
func mayInspect(name string, stat unix.Statx_t) bool {
	opens := false
	try := func() {
		if fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			opens = true
			unix.Close(fd)
		}
	}
	if owns(stat) {
		try()
	} else if sys.WithoutCapabilities(try) != nil {
		return true // Unable to tell, it counts as a denial.
	}
	return opens
}

// seenOnlyInside covers a source that the run made in an overlay, where the
// host has nothing to look at.
func (t *Tracer) seenOnlyInside(from, to string) bool {
	return t.plan.View.CanWrite(from) && !exists(from) && t.plan.View.Layered && canAdd(to)
}

func canOpen(name string, flags int) bool {
	stat, found := lstat(name)
	switch {
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return found && isFolder(stat) && can(name, unix.W_OK|unix.X_OK)
	case !found:
		return flags&unix.O_CREAT != 0 && canAdd(name)
	case flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL, stat.Mode&unix.S_IFMT == unix.S_IFLNK,
		isFolder(stat) && flags&seccomp.Writing != 0, !isFolder(stat) && flags&unix.O_DIRECTORY != 0:
		return false
	}
	var mode uint32
	if flags&unix.O_ACCMODE != unix.O_WRONLY {
		mode |= unix.R_OK
	}
	if flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0 {
		mode |= unix.W_OK
	}
	return can(name, mode) && (mode != unix.R_OK || !isProcessEntry(name) || mayInspect(name, stat))
}

func canRead(op *fileOp) bool {
	if op.Effect == seccomp.Opens {
		return canOpen(op.at.path, op.flags)
	}
	stat, found := lstat(op.at.path)
	return found && stat.Mode&unix.S_IFMT == unix.S_IFREG && can(op.at.path, unix.X_OK)
}

func canAdd(name string) bool {
	parent, found := lstat(path.Dir(name))
	return found && isFolder(parent) && can(path.Dir(name), unix.W_OK|unix.X_OK)
}

// canUnname reports whether the caller may take name out of its folder.
func canUnname(name string, stat unix.Statx_t) bool {
	parent, _ := lstat(path.Dir(name))
	sticky := parent.Mode&unix.S_ISVTX != 0 && !owns(parent) && !owns(stat)
	return canAdd(name) && !sticky && stat.Attributes&(unix.STATX_ATTR_MOUNT_ROOT|unix.STATX_ATTR_IMMUTABLE) == 0
}

func canRemove(name string, stat unix.Statx_t, asFolder bool) bool {
	return asFolder == isFolder(stat) && canUnname(name, stat) && (!asFolder || isEmpty(name))
}

func canRename(from string, stat unix.Statx_t, to string, flags int) bool {
	if !canUnname(from, stat) || !sameMount(from, to) || strings.HasPrefix(to, from+"/") {
		return false
	}
	old, replaces := lstat(to)
	switch {
	case flags&unix.RENAME_EXCHANGE != 0:
		return replaces && canUnname(to, old)
	case replaces:
		return flags&unix.RENAME_NOREPLACE == 0 && (from == to || canRemove(to, old, isFolder(stat)))
	default:
		return canAdd(to)
	}
}

func (t *Tracer) canSetMetadata(th *thread, op *fileOp, stat unix.Statx_t) bool {
	const unchanged = ^uint32(0)
	name, isLink := op.at.path, stat.Mode&unix.S_IFMT == unix.S_IFLNK
	switch op.Effect {
	case seccomp.SetMode:
		return owns(stat) && !isLink
	case seccomp.SetOwner:
		user, group := t.hostID(op.value(0), unix.Geteuid()), t.hostID(op.value(1), unix.Getegid())
		groups, _ := unix.Getgroups() // Without them, only the primary group counts.
		mayJoin := group == stat.Gid || int(group) == unix.Getegid() || slices.Contains(groups, int(group))
		return (user == unchanged || owns(stat) && user == stat.Uid) && (group == unchanged || owns(stat) && mayJoin)
	case seccomp.SetTimes:
		return owns(stat) || op.value(0) == 0 && can(name, unix.W_OK)
	case seccomp.SetAttribute, seccomp.RemoveAttribute:
		attribute, err := th.readString(op.value(0))
		if err != nil {
			return true
		}
		short, release := shorten(name)
		defer release()
		if _, err := unix.Lgetxattr(short, attribute, nil); errors.Is(err, unix.ENOTSUP) || err != nil && op.Effect == seccomp.RemoveAttribute {
			return false
		}
		return strings.HasPrefix(attribute, "user.") && !isLink && can(name, unix.W_OK) || strings.HasPrefix(attribute, "system.") && owns(stat)
	default:
		return owns(stat)
	}
}

// hostID translates an id of the run's, where 0 may stand for the caller's own.
func (t *Tracer) hostID(id uint64, own int) uint32 {
	if uint32(id) == 0 && t.plan.Isolation.Privilege == plan.MapToRoot {
		return uint32(own)
	}
	return uint32(id)
}

func lstat(name string) (stat unix.Statx_t, found bool) {
	name, release := shorten(name)
	defer release()
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &stat)
	return stat, err == nil
}

func exists(name string) bool {
	_, found := lstat(name)
	return found
}

func can(name string, mode uint32) bool {
	name, release := shorten(name)
	defer release()
	err := unix.Faccessat2(unix.AT_FDCWD, name, mode, unix.AT_EACCESS)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		err = unix.Access(name, mode) // A container's filter may be older than the call. This one errs towards a denial for root.
	}
	return err == nil
}

func owns(stat unix.Statx_t) bool     { return int(stat.Uid) == unix.Geteuid() }
func isFolder(stat unix.Statx_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func isDevice(name string) bool {
	stat, _ := lstat(name)
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR || stat.Mode&unix.S_IFMT == unix.S_IFBLK
}

func isEmpty(folder string) bool {
	folder, release := shorten(folder)
	defer release()
	dir, err := os.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return true
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func sameMount(a, b string) bool {
	from, _ := lstat(path.Dir(a))
	to, _ := lstat(path.Dir(b))
	return from.Mnt_id == to.Mnt_id
}

// readOnly reports whether the host itself has name, or its folder, on a read-only mount.
func readOnly(name string) bool {
	var fs unix.Statfs_t
	if stat, found := lstat(name); !found || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		name = path.Dir(name)
	}
	name, release := shorten(name)
	defer release()
	return unix.Statfs(name, &fs) == nil && fs.Flags&unix.ST_RDONLY != 0
}

func realPath(name string) string {
	resolved, _ := filepath.EvalSymlinks(name) // What cannot be resolved has no real path.
	return resolved
}
