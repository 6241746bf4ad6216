//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// brokerPath performs a change that no kernel mechanism can confine by path. It
// opens the file first, and then checks and changes that very file.
func (b *Broker) brokerPath(th *ptrace.Thread, rule *seccomp.Rule) ptrace.Decision {
	op := decode.ReadFileOp(th, rule.Path)
	if op.Effect == seccomp.Opens {
		return b.brokerTruncatingOpen(th, rule, op)
	}
	if op.FlagBits&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return ptrace.Answer(unix.EINVAL)
	}
	return ptrace.Answer(b.change(th, rule, op))
}

// brokerTruncatingOpen splits an open that truncates without asking to write.
func (b *Broker) brokerTruncatingOpen(th *ptrace.Thread, rule *seccomp.Rule, op *decode.FileOp) ptrace.Decision {
	stat, found := decode.Lstat(op.Target.Path)
	failsAnyway := op.FlagBits&unix.O_DIRECTORY != 0 || op.FlagBits&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL
	if found && stat.Mode&unix.S_IFMT == unix.S_IFREG && !failsAnyway && decode.Can(op.Target.Path, unix.R_OK|unix.W_OK) {
		if err := b.change(th, rule, op); err != nil {
			return ptrace.Answer(err)
		}
	}
	th.Call.Args[op.Flags] &^= unix.O_TRUNC
	return b.decide(th)
}

func (b *Broker) change(th *ptrace.Thread, rule *seccomp.Rule, op *decode.FileOp) error {
	if op.Target.Path == "" && (errors.Is(op.Target.Err, unix.EPERM) || errors.Is(op.Target.Err, unix.EACCES)) {
		b.reporter.Of(th.ID).RefusedChange(th, op, rule.Errno) // The process has made itself unreadable.
	}
	file, err := decode.Open(th, op.Target)
	if err != nil {
		return err
	}
	defer file.Close()
	op.Target.Path = file.Path
	switch {
	case th.Gone(): // Its number may have passed to a process of the host's.
		return unix.ESRCH
	case !b.plan.View.CanWrite(file.Path) && !isAnonymous(file.Path) && !b.terminals.owns(file):
		b.reporter.Of(th.ID).RefusedChange(th, op, rule.Errno)
		return rule.Errno
	case op.Effect == seccomp.SetMode && b.plan.Guards.NoSetuid && op.Operand(0)&seccomp.SetuidBits != 0 && !file.Is(unix.S_IFDIR):
		b.reporter.Of(th.ID).Refused(th, rule)
		return unix.EPERM
	}
	return b.perform(th, op, file)
}

// isAnonymous reports whether the kernel's name for a file shows that it is in no folder.
func isAnonymous(name string) bool {
	return strings.HasPrefix(name, "pipe:[") || strings.HasPrefix(name, "socket:[") ||
		strings.HasPrefix(name, "/memfd:") && strings.HasSuffix(name, " (deleted)")
}

func (b *Broker) perform(th *ptrace.Thread, op *decode.FileOp, file *decode.Handle) error {
	switch op.Effect {
	case seccomp.Opens:
		return unix.Truncate(file.Name(), 0)
	case seccomp.Truncates:
		size := int64(op.Operand(0))
		if limit := b.plan.Limits.FileSize; limit != 0 && size > limit {
			b.reporter.Of(th.ID).Reached(plan.MaxFileSize)
			return unix.EFBIG
		}
		return unix.Truncate(file.Name(), size)
	case seccomp.SetMode:
		if file.Is(unix.S_IFLNK) {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod(file.Name(), uint32(op.Operand(0)))
	case seccomp.SetOwner:
		return unix.Fchownat(file.FD, "", int(int32(op.Operand(0))), int(int32(op.Operand(1))), unix.AT_EMPTY_PATH)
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

func setTimes(th *ptrace.Thread, op *decode.FileOp, file *decode.Handle) error {
	if op.Operand(0) == 0 {
		return unix.UtimesNanoAt(unix.AT_FDCWD, file.Name(), nil, 0)
	}
	var times [2]unix.Timespec
	var err error
	if op.Nr == sys.Utime {
		var seconds [2]int64
		err = th.Read(op.Operand(0), sys.View(&seconds))
		times[0].Sec, times[1].Sec = seconds[0], seconds[1]
	} else {
		err = th.Read(op.Operand(0), sys.View(&times))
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
	return unix.UtimesNanoAt(unix.AT_FDCWD, file.Name(), times[:], 0)
}

func setAttribute(th *ptrace.Thread, op *decode.FileOp, file *decode.Handle) error {
	const maxValue = 64 << 10
	name, err := th.ReadString(op.Operand(0))
	if err != nil {
		return err
	}
	if op.Effect == seccomp.RemoveAttribute {
		return unix.Removexattr(file.Name(), name)
	}
	address, size, flags := op.Operand(1), op.Operand(2), 0
	if op.Nr == unix.SYS_SETXATTRAT {
		var args struct {
			address     uint64
			size, flags uint32
		}
		if err := th.Read(address, sys.View(&args)); err != nil {
			return err
		}
		address, size, flags = args.address, uint64(args.size), int(args.flags)
	} else {
		flags = int(int32(op.Operand(3)))
	}
	if size > maxValue {
		return unix.E2BIG
	}
	value := make([]byte, size)
	if err := th.Read(address, value); err != nil {
		return err
	}
	return unix.Setxattr(file.Name(), name, value, flags)
}

func setFlags(th *ptrace.Thread, op *decode.FileOp, file *decode.Handle) error {
	const flagsSize, fsxattrSize, maxAttrSize = 4, 28, 4096
	request, size := uint32(op.Args[1]), uint64(flagsSize)
	switch {
	case op.Nr == unix.SYS_FILE_SETATTR:
		size = min(op.Operand(1), maxAttrSize)
	case request == seccomp.SetXattrRequest:
		size = fsxattrSize
	}
	data := make([]byte, size, maxAttrSize)
	if err := th.Read(op.Operand(0), data); err != nil {
		return err
	}
	if op.Nr == unix.SYS_FILE_SETATTR {
		return sys.SetFileAttr(file.Name(), data)
	}
	if !file.Is(unix.S_IFREG) && !file.Is(unix.S_IFDIR) {
		return unix.ENOTTY
	}
	fd, err := unix.Open(file.Name(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return sys.Ioctl(fd, request, data)
}
