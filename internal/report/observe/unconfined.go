//go:build linux && (amd64 || arm64)

package observe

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

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// worksOutside reports whether a call that the kernel refused would have worked
// without the sandbox. The tracer's thread stands in for an unconfined one: it has the caller's
// ids, the host's mounts and no capability. It asks, and changes nothing.
func (r *reporter) worksOutside(th *ptrace.Thread, op *decode.FileOp) bool {
	if r.matchedInLayer(op.Target.Path) {
		return true
	}
	op = r.onHost(th, op)
	name := op.Target.Path
	if errors.Is(op.Target.Err, unix.ENOENT) && !decode.Exists(path.Dir(name)) {
		return false
	}
	stat, found := decode.Lstat(name)
	if op.Target.Folder && found && !isFolder(stat) {
		return false
	}
	switch op.Effect {
	case seccomp.Opens:
		return canOpen(name, op.FlagBits)
	case seccomp.Creates:
		makesDevice := op.Value != seccomp.None && slices.Contains([]uint64{unix.S_IFCHR, unix.S_IFBLK}, op.Operand(0)&unix.S_IFMT)
		return !found && !makesDevice && canAdd(name)
	case seccomp.Removes:
		return found && canRemove(name, stat, op.FlagBits&unix.AT_REMOVEDIR != 0)
	case seccomp.Renames:
		return r.seenOnlyInside(name, op.NewName.Path) || found && canRename(name, stat, op.NewName.Path, op.FlagBits)
	case seccomp.Links:
		mayLink := owns(stat) || decode.Can(name, unix.R_OK|unix.W_OK)
		return r.seenOnlyInside(name, op.NewName.Path) ||
			found && !isFolder(stat) && mayLink && !decode.Exists(op.NewName.Path) && canAdd(op.NewName.Path) && sameMount(name, op.NewName.Path)
	case seccomp.Truncates:
		return found && stat.Mode&unix.S_IFMT == unix.S_IFREG && decode.Can(name, unix.W_OK)
	default:
		return found && !readOnly(name) && r.canSetMetadata(th, op, stat)
	}
}

// onHost returns op with the name that its file has outside the sandbox.
func (r *reporter) onHost(th *ptrace.Thread, op *decode.FileOp) *decode.FileOp {
	outside := *op
	_, hidden := plan.Covering(r.plan.View.Hidden, op.Target.Path)
	entry, own := r.processEntry(op.Target.Path)
	switch {
	case own && entry != "":
		outside.Target.Path = th.Proc(entry) // Every process of the run has the same entries.
	case hidden && op.Target.Follow:
		// A mask has no links, so the walk has not followed the host's.
		outside.Target.Path = cmp.Or(realPath(op.Target.Path), op.Target.Path)
	}
	return &outside
}

// processEntry is ownEntry for any process of the run that the host's /proc knows by another number.
func (r *reporter) processEntry(name string) (entry string, own bool) {
	if r.plan.Isolation.Namespaced() && isProcessEntry(name) {
		name = "/proc/self" + strings.TrimLeft(strings.TrimPrefix(name, "/proc/"), "0123456789")
	}
	return decode.OwnEntry(name)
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
func (r *reporter) seenOnlyInside(from, to string) bool {
	return r.plan.View.CanWrite(from) && !decode.Exists(from) && r.plan.View.Layered && canAdd(to)
}

// matchedInLayer covers a pattern's match that an earlier run made in an overlay.
func (r *reporter) matchedInLayer(name string) bool {
	return r.plan.View.Layered && r.patternOn(name) != "" && !decode.Exists(name)
}

func canOpen(name string, flags int) bool {
	stat, found := decode.Lstat(name)
	switch {
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		return found && isFolder(stat) && decode.Can(name, unix.W_OK|unix.X_OK)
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
	return decode.Can(name, mode) && (mode != unix.R_OK || !isProcessEntry(name) || mayInspect(name, stat))
}

func canRead(op *decode.FileOp) bool {
	if op.Effect == seccomp.Opens {
		return canOpen(op.Target.Path, op.FlagBits)
	}
	stat, found := decode.Lstat(op.Target.Path)
	return found && stat.Mode&unix.S_IFMT == unix.S_IFREG && decode.Can(op.Target.Path, unix.X_OK)
}

func canAdd(name string) bool {
	parent, found := decode.Lstat(path.Dir(name))
	return found && isFolder(parent) && decode.Can(path.Dir(name), unix.W_OK|unix.X_OK)
}

// canUnname reports whether the caller may take name out of its folder.
func canUnname(name string, stat unix.Statx_t) bool {
	parent, _ := decode.Lstat(path.Dir(name))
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
	old, replaces := decode.Lstat(to)
	switch {
	case flags&unix.RENAME_EXCHANGE != 0:
		return replaces && canUnname(to, old)
	case replaces:
		return flags&unix.RENAME_NOREPLACE == 0 && (from == to || canRemove(to, old, isFolder(stat)))
	default:
		return canAdd(to)
	}
}

func (r *reporter) canSetMetadata(th *ptrace.Thread, op *decode.FileOp, stat unix.Statx_t) bool {
	const unchanged = ^uint32(0)
	name, isLink := op.Target.Path, stat.Mode&unix.S_IFMT == unix.S_IFLNK
	switch op.Effect {
	case seccomp.SetMode:
		return owns(stat) && !isLink
	case seccomp.SetOwner:
		user, group := r.hostID(op.Operand(0), unix.Geteuid()), r.hostID(op.Operand(1), unix.Getegid())
		groups, _ := unix.Getgroups() // Without them, only the primary group counts.
		mayJoin := group == stat.Gid || int(group) == unix.Getegid() || slices.Contains(groups, int(group))
		return (user == unchanged || owns(stat) && user == stat.Uid) && (group == unchanged || owns(stat) && mayJoin)
	case seccomp.SetTimes:
		return owns(stat) || op.Operand(0) == 0 && decode.Can(name, unix.W_OK)
	case seccomp.SetAttribute, seccomp.RemoveAttribute:
		attribute, err := th.ReadString(op.Operand(0))
		if err != nil {
			return true
		}
		short, release := decode.Shorten(name)
		defer release()
		if _, err := unix.Lgetxattr(short, attribute, nil); errors.Is(err, unix.ENOTSUP) || err != nil && op.Effect == seccomp.RemoveAttribute {
			return false
		}
		return strings.HasPrefix(attribute, "user.") && !isLink && decode.Can(name, unix.W_OK) || strings.HasPrefix(attribute, "system.") && owns(stat)
	default:
		return owns(stat)
	}
}

// hostID translates an id of the run's, where 0 may stand for the caller's own.
func (r *reporter) hostID(id uint64, own int) uint32 {
	if uint32(id) == 0 && r.plan.Isolation.Privilege == plan.MapToRoot {
		return uint32(own)
	}
	return uint32(id)
}

func owns(stat unix.Statx_t) bool     { return int(stat.Uid) == unix.Geteuid() }
func isFolder(stat unix.Statx_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func isDevice(name string) bool {
	stat, _ := decode.Lstat(name)
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR || stat.Mode&unix.S_IFMT == unix.S_IFBLK
}

func isEmpty(folder string) bool {
	folder, release := decode.Shorten(folder)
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
	from, _ := decode.Lstat(path.Dir(a))
	to, _ := decode.Lstat(path.Dir(b))
	return from.Mnt_id == to.Mnt_id
}

// readOnly reports whether the host itself has name, or its folder, on a read-only mount.
func readOnly(name string) bool {
	var fs unix.Statfs_t
	if stat, found := decode.Lstat(name); !found || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		name = path.Dir(name)
	}
	name, release := decode.Shorten(name)
	defer release()
	return unix.Statfs(name, &fs) == nil && fs.Flags&unix.ST_RDONLY != 0
}

func realPath(name string) string {
	resolved, _ := filepath.EvalSymlinks(name) // What cannot be resolved has no real path.
	return resolved
}
