//go:build linux && (amd64 || arm64)

package broker

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

// Meter hears of the memory that a sample could miss. The thread is stopped meanwhile.
type Meter interface {
	Releasing(thread int)
	Forget(pid int)
	MadeFile(thread, fd int)
	Shared(size uint64, segment bool)
}

// measure tells the meter of a call that is about to run.
func (t *Tracer) measure(th *thread) {
	if t.Meter == nil {
		return
	}
	args := &th.call.Args
	switch th.call.Nr {
	case unix.SYS_MUNMAP, unix.SYS_MADVISE, unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_MREMAP:
		t.releasing(th)
	case unix.SYS_SHMGET:
		t.Meter.Shared(args[1], true)
	case unix.SYS_MMAP:
		if args[3]&unix.MAP_FIXED != 0 { // It unmaps what was there.
			t.releasing(th)
		}
		if args[3]&unix.MAP_SHARED != 0 && (args[3]&unix.MAP_ANONYMOUS != 0 || mayBeZeroDevice(th, args[4])) {
			t.Meter.Shared(args[1], false)
		}
	}
}

func (t *Tracer) releasing(th *thread) {
	if t.Meter != nil && t.ran {
		t.Meter.Releasing(int(th.id))
	}
}

// forgetMemory is for a process whose memory is gone.
func (t *Tracer) forgetMemory(th *thread) {
	if t.Meter != nil {
		t.Meter.Forget(int(th.id))
	}
}

// mayBeZeroDevice reports whether mapping a descriptor may make anonymous memory.
func mayBeZeroDevice(th *thread, fd uint64) bool {
	info, err := os.Stat(th.descriptor(fd))
	return err != nil || info.Mode()&os.ModeCharDevice != 0
}

func (th *thread) descriptor(fd uint64) string { return th.proc("/fd/" + strconv.Itoa(int(int32(fd)))) }

// noteSignal reports the file-size limit, whose signal a tracer sees even if the
// program ignores it. The kernel's own comes as a call fails with EFBIG.
func (t *Tracer) noteSignal(th *thread, signal syscall.Signal) {
	if signal != unix.SIGXFSZ || !th.boundBy(unix.RLIMIT_FSIZE, t.plan.Limits.FileSize) {
		return
	}
	result, err := th.id.Result()
	if err == nil && result == -int64(unix.EFBIG) {
		t.limitHit(plan.MaxFileSize)
	}
}

// vetAllocation applies the file-size limit to the modes of fallocate that the kernel exempts.
func (t *Tracer) vetAllocation(th *thread) decision {
	args := &th.call.Args
	mode, offset, length := uint32(args[1]), int64(args[2]), int64(args[3])
	switch {
	case offset < 0 || length <= 0:
		return fail(unix.EINVAL)
	case mode&unix.FALLOC_FL_INSERT_RANGE != 0:
		return answer(t.insertRange(th, mode, offset, length))
	case length > t.plan.Limits.FileSize-offset:
		t.limitHit(plan.MaxFileSize)
		return fail(unix.EFBIG)
	default:
		return decision{then: proceed}
	}
}

// insertRange performs the call, as its outcome depends on the size of a file
// that another thread could swap.
func (t *Tracer) insertRange(th *thread, mode uint32, offset, length int64) error {
	entry := th.descriptor(th.call.Args[0])
	file, err := t.grasp(th, describe(entry))
	if err != nil {
		return err
	}
	defer file.close()
	opened, found := lstat(entry) // The link's mode says how the file was opened.
	switch {
	case !found || opened.Mode&unix.S_IWUSR == 0:
		return unix.EBADF
	case !file.is(unix.S_IFREG) || !t.plan.View.CanWrite(file.path):
		return unix.EOPNOTSUPP
	case length > t.plan.Limits.FileSize-int64(file.stat.Size):
		t.limitHit(plan.MaxFileSize)
		return unix.EFBIG
	}
	fd, err := unix.Open(file.name(), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fallocate(fd, mode, offset, length)
}

func (t *Tracer) limitHit(name plan.Feature) { t.ledger.Add(t.plan.Limits.LimitHit(name)) }
