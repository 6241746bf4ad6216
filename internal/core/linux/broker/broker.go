//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// brokerPath performs a change that no kernel mechanism can confine by path. It
// opens the file first, and then judges and changes that very file.
func (t *Tracer) brokerPath(th *thread) decision {
	op := t.readFileOp(th)
	if op.Effect == seccomp.Opens {
		return t.brokerTruncatingOpen(th, op)
	}
	if op.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return fail(unix.EINVAL)
	}
	return answer(t.change(th, op))
}

// brokerTruncatingOpen splits an open that truncates without asking to write.
func (t *Tracer) brokerTruncatingOpen(th *thread, op *fileOp) decision {
	if stat, found := lstat(op.at.path); found && stat.Mode&unix.S_IFMT == unix.S_IFREG && canOpen(op.at.path, op.flags) {
		if err := t.change(th, op); err != nil {
			return answer(err)
		}
	}
	th.call.Args[op.Flags] &^= unix.O_TRUNC
	return t.decide(th)
}

func (t *Tracer) change(th *thread, op *fileOp) error {
	if op.at.path == "" && (errors.Is(op.at.err, unix.EPERM) || errors.Is(op.at.err, unix.EACCES)) {
		t.deny(op.kind(), plan.Unknown, "") // The process has made itself unreadable.
	}
	file, err := t.grasp(th, op.at)
	if err != nil {
		return err
	}
	defer file.close()
	op.at.path = file.path
	switch {
	case !t.plan.View.CanWrite(file.path) && !isAnonymous(file.path):
		t.judgeFileOp(th, op, th.rule.Errno)
		return th.rule.Errno
	case op.Effect == seccomp.SetMode && t.plan.Guards.NoSetuid && op.value(0)&seccomp.SetuidBits != 0 && !file.is(unix.S_IFDIR):
		t.deny(plan.OpMetadata, file.path, "")
		return unix.EPERM
	}
	return t.perform(th, op, file)
}

// isAnonymous reports whether the kernel's name for a file shows that it is in no folder.
func isAnonymous(name string) bool {
	return strings.HasPrefix(name, "pipe:[") || strings.HasPrefix(name, "socket:[") ||
		strings.HasPrefix(name, "/memfd:") && strings.HasSuffix(name, " (deleted)")
}

func (t *Tracer) perform(th *thread, op *fileOp, file *handle) error {
	switch op.Effect {
	case seccomp.Opens:
		return unix.Truncate(file.name(), 0)
	case seccomp.Truncates:
		size := int64(op.value(0))
		if limit := t.plan.Limits.FileSize; limit != 0 && size > limit {
			t.limitHit(plan.MaxFileSize)
			return unix.EFBIG
		}
		return unix.Truncate(file.name(), size)
	case seccomp.SetMode:
		if file.is(unix.S_IFLNK) {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod(file.name(), uint32(op.value(0)))
	case seccomp.SetOwner:
		return unix.Fchownat(file.fd, "", int(int32(op.value(0))), int(int32(op.value(1))), unix.AT_EMPTY_PATH)
	case seccomp.SetTimes:
		return setTimes(th, op, file)
	case seccomp.SetAttribute, seccomp.RemoveAttribute:
		return setAttribute(th, op, file)
	case seccomp.SetFlags:
		return setFlags(th, op, file)
	default:
		return unix.EPERM
	}
}

func setTimes(th *thread, op *fileOp, file *handle) error {
	if op.value(0) == 0 {
		return unix.UtimesNanoAt(unix.AT_FDCWD, file.name(), nil, 0)
	}
	var times [2]unix.Timespec
	var err error
	if op.Nr == sys.Utime {
		var seconds [2]int64
		err = th.read(op.value(0), sys.View(&seconds))
		times[0].Sec, times[1].Sec = seconds[0], seconds[1]
	} else {
		err = th.read(op.value(0), sys.View(&times))
	}
	if err != nil {
		return err
	}
	for i := 0; i < len(times) && op.Nr != unix.SYS_UTIMENSAT; i++ {
		if micro := times[i].Nsec; micro < 0 || micro >= 1e6 {
			return unix.EINVAL
		}
		times[i].Nsec *= 1000
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, file.name(), times[:], 0)
}

func setAttribute(th *thread, op *fileOp, file *handle) error {
	const maxValue = 64 << 10
	name, err := th.readString(op.value(0))
	if err != nil {
		return err
	}
	if op.Effect == seccomp.RemoveAttribute {
		return unix.Removexattr(file.name(), name)
	}
	address, size, flags := op.value(1), op.value(2), 0
	if op.Nr == unix.SYS_SETXATTRAT {
		var args struct {
			address     uint64
			size, flags uint32
		}
		if err := th.read(address, sys.View(&args)); err != nil {
			return err
		}
		address, size, flags = args.address, uint64(args.size), int(args.flags)
	} else {
		flags = int(int32(op.value(3)))
	}
	if size > maxValue {
		return unix.E2BIG
	}
	value := make([]byte, size)
	if err := th.read(address, value); err != nil {
		return err
	}
	return unix.Setxattr(file.name(), name, value, flags)
}

func setFlags(th *thread, op *fileOp, file *handle) error {
	const flagsSize, fsxattrSize, maxAttrSize = 4, 28, 4096
	request, size := uint32(op.args[1]), uint64(flagsSize)
	switch {
	case op.Nr == unix.SYS_FILE_SETATTR:
		size = min(op.value(1), maxAttrSize)
	case request == seccomp.SetXattrRequest:
		size = fsxattrSize
	}
	data := make([]byte, size, maxAttrSize)
	if err := th.read(op.value(0), data); err != nil {
		return err
	}
	if op.Nr == unix.SYS_FILE_SETATTR {
		return sys.SetFileAttr(file.name(), data)
	}
	if !file.is(unix.S_IFREG) && !file.is(unix.S_IFDIR) {
		return unix.ENOTTY
	}
	fd, err := unix.Open(file.name(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return sys.Ioctl(fd, request, data)
}
