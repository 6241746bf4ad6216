//go:build linux && (amd64 || arm64)

package broker

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
)

// Meter hears of the memory that a sample could miss. The thread is stopped meanwhile.
type Meter interface {
	Releasing(thread int)
	Forget(pid int)
	MadeFile(thread, fd int)
	Shared(size uint64, segment bool)
}

// measure tells the meter of a call that is about to run.
func (b *Broker) measure(th *ptrace.Thread) {
	if b.meter == nil {
		return
	}
	args := &th.Call.Args
	switch th.Call.Nr {
	case unix.SYS_MUNMAP, unix.SYS_MADVISE, unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_MREMAP:
		b.releasing(th)
	case unix.SYS_SHMGET:
		b.meter.Shared(args[1], true)
	case unix.SYS_MMAP:
		if args[3]&unix.MAP_FIXED != 0 { // It unmaps what was there.
			b.releasing(th)
		}
		if args[3]&unix.MAP_SHARED != 0 && (args[3]&unix.MAP_ANONYMOUS != 0 || mayBeZeroDevice(th, args[4])) {
			b.meter.Shared(args[1], false)
		}
	}
}

// Exiting has the meter read the thread's memory before it goes.
func (b *Broker) Exiting(th *ptrace.Thread) { b.releasing(th) }

func (b *Broker) releasing(th *ptrace.Thread) {
	if b.meter != nil && b.tracer.Ran() {
		b.meter.Releasing(int(th.ID))
	}
}

// MemoryGone is for a process whose memory is gone.
func (b *Broker) MemoryGone(th *ptrace.Thread) {
	if b.meter != nil {
		b.meter.Forget(int(th.ID))
	}
}

// mayBeZeroDevice reports whether mapping a descriptor may make anonymous memory.
func mayBeZeroDevice(th *ptrace.Thread, fd uint64) bool {
	info, err := os.Stat(th.Descriptor(fd))
	return err != nil || info.Mode()&os.ModeCharDevice != 0
}
