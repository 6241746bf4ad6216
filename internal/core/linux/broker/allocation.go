//go:build linux && (amd64 || arm64)

package broker

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/plan"
)

// vetAllocation applies the file-size limit to the modes of fallocate that the kernel exempts.
func (b *Broker) vetAllocation(th *ptrace.Thread) ptrace.Decision {
	args := &th.Call.Args
	mode, offset, length := uint32(args[1]), int64(args[2]), int64(args[3])
	switch {
	case offset < 0 || length <= 0:
		return ptrace.Answer(unix.EINVAL)
	case mode&unix.FALLOC_FL_INSERT_RANGE != 0:
		return ptrace.Answer(b.insertRange(th, mode, offset, length))
	case length > b.plan.Limits.FileSize-offset:
		b.reporter.Of(th.ID).Reached(plan.MaxFileSize)
		return ptrace.Answer(unix.EFBIG)
	default:
		return ptrace.Proceed()
	}
}

// insertRange performs the call, as its outcome depends on the size of a file
// that another thread could swap.
func (b *Broker) insertRange(th *ptrace.Thread, mode uint32, offset, length int64) error {
	entry := th.Descriptor(th.Call.Args[0])
	file, err := decode.Open(th, decode.Describe(entry))
	if err != nil {
		return err
	}
	defer file.Close()
	opened, found := decode.Lstat(entry) // The link's mode says how the file was opened.
	switch {
	case !found || opened.Mode&unix.S_IWUSR == 0:
		return unix.EBADF
	case !file.Is(unix.S_IFREG) || !b.plan.View.CanWrite(file.Path):
		return unix.EOPNOTSUPP
	case length > b.plan.Limits.FileSize-int64(file.Stat.Size):
		b.reporter.Of(th.ID).Reached(plan.MaxFileSize)
		return unix.EFBIG
	}
	fd, err := unix.Open(file.Name(), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fallocate(fd, mode, offset, length)
}
