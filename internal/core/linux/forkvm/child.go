//go:build linux && (amd64 || arm64)

package forkvm

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A child is a forked copy of this process that never returns to Go's runtime,
// whose other threads the fork left behind. It reads scripts of system calls
// from a socket and performs them. The first call that fails is reported and
// ends the process, so no later step can follow a failed one.

// ControlFD is the child's end of its socket.
const ControlFD = 3

// ArenaSize bounds one script, with its data.
const ArenaSize = 16 << 20

// Instructions that are not system calls.
const (
	// OpJumpIfEqual jumps if the first two arguments are equal.
	OpJumpIfEqual = 1<<32 + iota
	// OpSet has its first argument as its result.
	OpSet
)

// AnyErrno lets a call fail in any way.
const AnyErrno = ^uint64(0)

// ReportFailed is the Kind of the Report of a failed call. Its values are the step and the errno.
const ReportFailed = -1

// Op is one instruction of a script.
type Op struct {
	Nr   uint64
	Args [6]uint64
	// Indirect has bit i set if Args[i] is the address of an int32 to pass instead.
	Indirect uint64
	// Out, if not zero, is the address of an int32 for the result or the negated errno.
	Out uint64
	// Allowed is an errno that is no failure. It causes the jump.
	Allowed uint64
	// Jump is the index to go to, plus one. Zero is the next instruction.
	Jump uint64
	// Step identifies the instruction in a report of failure.
	Step uint64
}

// Header precedes a script. The body is copied to the start of the arena.
type Header struct {
	Size, OpsOffset, OpCount uint64
}

// Report is what a child writes to its socket.
type Report struct {
	Kind   int32
	Values [5]int32
}

// The arena is never touched in this process, so it costs no memory here, and
// it has the same address in every child.
var mapped struct {
	sync.Mutex
	arena unsafe.Pointer
}

// arena maps the arena on first use. A failure is not kept, as memory may come free.
func arena() (unsafe.Pointer, error) {
	mapped.Lock()
	defer mapped.Unlock()
	if mapped.arena == nil {
		base, err := unix.MmapPtr(-1, 0, nil, ArenaSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
		if err != nil {
			return nil, os.NewSyscallError("mmap", err)
		}
		_ = unix.Madvise(unsafe.Slice((*byte)(base), ArenaSize), unix.MADV_NOHUGEPAGE) // Only a saving.
		mapped.arena = base
	}
	return mapped.arena, nil
}

// ArenaAddress is where a child keeps the body of its script.
func ArenaAddress() (uint64, error) {
	base, err := arena()
	return uint64(uintptr(base)), err
}

// childState is the working memory of a child, which has next to no stack.
type childState struct {
	arena  unsafe.Pointer
	header Header
	report Report
	args   [6]uintptr
	action [4]uint64 // a sigaction of SIG_DFL
}

// ForkChild starts a child on socket, with the clone flags given. It has
// every signal blocked, every handler reset and no other descriptor. It sends
// no signal when it ends, so only a wait with __WALL sees it. Afterwards this
// process can start programs, but no other fork of it has a heap.
func ForkChild(flags uintptr, socket int) (pid int, err error) {
	base, err := arena()
	if err != nil {
		return 0, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all, old := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return 0, os.NewSyscallError("sigprocmask", err)
	}
	forking.Lock()
	withholdMemory(base)
	child, errno := fork(flags, uintptr(socket), base, uintptr(os.Getpagesize()))
	forking.Unlock()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) // The same call has just worked.
	if errno != 0 {
		return 0, os.NewSyscallError("clone", errno)
	}
	return int(child), nil
}

// From here on nothing may allocate, grow the stack or write a pointer.

//go:nosplit
//go:norace
//go:nocheckptr
func fork(flags, socket uintptr, arena unsafe.Pointer, page uintptr) (uintptr, syscall.Errno) {
	const reach = 1024 // A chain of functions that cannot grow the stack uses less.
	s := &childState{arena: arena}
	stack := (uintptr(unsafe.Pointer(s)) - reach) &^ (page - 1)
	size := uintptr(unsafe.Pointer(s)) + reach - stack
	if _, _, errno := syscall.RawSyscall6(unix.SYS_MADVISE, stack, size, unix.MADV_DOFORK, 0, 0, 0); errno != 0 {
		return 0, errno
	}
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, flags, 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_MADVISE, stack, size, unix.MADV_DONTFORK, 0, 0, 0) // Only a saving.
		return pid, errno
	}
	// Copies of the socket fill the standard streams, so nothing else lands there.
	for fd := uintptr(0); fd <= ControlFD; fd++ {
		_, _, errno = syscall.RawSyscall6(unix.SYS_DUP3, socket, fd, unix.O_CLOEXEC, 0, 0, 0)
		if errno != 0 && fd != socket {
			exit()
		}
	}
	_, _, errno = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, ControlFD+1, 1<<32-1, 0, 0, 0, 0)
	if errno != 0 {
		exit()
	}
	for signal := uintptr(1); signal <= 64; signal++ {
		// Only SIGKILL and SIGSTOP fail, and they have no handler.
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&s.action)), 0, 8, 0, 0)
	}
	for {
		receive(uintptr(unsafe.Pointer(&s.header)), unsafe.Sizeof(s.header))
		receive(uintptr(s.arena), uintptr(s.header.Size))
		perform(s)
	}
}

//go:nosplit
//go:norace
func receive(to, size uintptr) {
	for size > 0 {
		n, _, errno := syscall.RawSyscall6(unix.SYS_READ, ControlFD, to, size, 0, 0, 0)
		if n == 0 || errno != 0 {
			exit()
		}
		to, size = to+n, size-n
	}
}

//go:nosplit
//go:norace
//go:nocheckptr
func perform(s *childState) {
	for next := uint64(0); next < s.header.OpCount; {
		op := (*Op)(unsafe.Add(s.arena, s.header.OpsOffset+next*uint64(unsafe.Sizeof(Op{}))))
		next++
		for i := range uint(len(s.args)) {
			s.args[i] = uintptr(op.Args[i])
			if op.Indirect>>i&1 != 0 {
				s.args[i] = uintptr(*(*int32)(unsafe.Add(s.arena, s.args[i]-uintptr(s.arena))))
			}
		}
		result, errno, jump := s.args[0], syscall.Errno(0), false
		if op.Nr == OpJumpIfEqual {
			jump = s.args[0] == s.args[1]
		} else if op.Nr != OpSet {
			result, _, errno = syscall.RawSyscall6(uintptr(op.Nr), s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], s.args[5])
		}
		if errno != 0 {
			if op.Allowed != AnyErrno && op.Allowed != uint64(errno) {
				s.report.Kind, s.report.Values[0], s.report.Values[1] = ReportFailed, int32(op.Step), int32(errno)
				// If this fails too, the reader sees the end of the socket.
				_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, ControlFD, uintptr(unsafe.Pointer(&s.report)), unsafe.Sizeof(s.report), 0, 0, 0)
				exit()
			}
			result, jump = -uintptr(errno), true
		}
		if op.Out != 0 {
			*(*int32)(unsafe.Add(s.arena, uintptr(op.Out)-uintptr(s.arena))) = int32(result)
		}
		if jump && op.Jump != 0 {
			next = op.Jump - 1
		}
	}
}

//go:nosplit
//go:norace
func exit() {
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 125, 0, 0, 0, 0, 0) // It does not return.
	}
}
