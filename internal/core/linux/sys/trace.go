//go:build linux && (amd64 || arm64)

package sys

import (
	"errors"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Args are the arguments of a system call.
type Args [6]uint64

// Mark, in the argument MarkArg of a call that has fewer, tells the filter that the call
// is confine's own. It chooses who serves the call, so the command gains nothing by it.
const Mark, MarkArg = 0x636f6e66, 5

// Call is a traced thread's system call, as PTRACE_GET_SYSCALL_INFO gives it.
type Call struct {
	_     [2]uint64
	Stack uint64
	// Nr is the call's number at its entry, and its result at its exit.
	Nr   int64
	Args Args
	_    uint64
}

// Tracee is a thread that the calling thread traces.
type Tracee int

func errorOf(errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}

// Request makes a ptrace request that takes a number.
func (t Tracee) Request(request int, data uintptr) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t), 0, data, 0, 0)
	return errorOf(errno)
}

func (t Tracee) requestWith(request int, addr uintptr, data unsafe.Pointer) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t), addr, uintptr(data), 0, 0)
	return errorOf(errno)
}

// ReadCall fills in the call that t is stopped in.
func (t Tracee) ReadCall(call *Call) error {
	return t.requestWith(unix.PTRACE_GET_SYSCALL_INFO, unsafe.Sizeof(*call), unsafe.Pointer(call))
}

// SignalSender returns who sent the signal that t is stopped with. That is zero for a sender that t cannot see.
func (t Tracee) SignalSender() (pid int, err error) {
	var info childInfo
	err = t.requestWith(unix.PTRACE_GETSIGINFO, 0, unsafe.Pointer(&info))
	return int(info.Pid), err
}

// Signal sends a signal to this very thread.
func (t Tracee) Signal(signal syscall.Signal) error {
	_, _, errno := unix.RawSyscall(unix.SYS_TKILL, uintptr(t), uintptr(signal), 0)
	return errorOf(errno)
}

// The results with which the kernel has a call made again after a signal.
const (
	// RestartUnlessHandled becomes EINTR if a handler without SA_RESTART runs.
	RestartUnlessHandled = -512
	RestartAlways        = -513
)

// childInfo is a siginfo_t, as waitid fills it.
type childInfo struct {
	_, _, Code, _  int32
	Pid, _, Status int32
	_              [25]int32
}

// Event is a change in the state of a tracee.
type Event struct {
	Tracee Tracee
	Dead   bool
	// Signal and Ptrace are the two halves of a stop's status.
	Signal syscall.Signal
	Ptrace int
}

// Peek waits for an event of one of this thread's tracees, and leaves it
// pending: a dead process can still be measured until Collect. Without block,
// it returns a zero Event if there is none.
func Peek(block bool) (Event, error) {
	const options, trapped = unix.WEXITED | unix.WNOWAIT | unix.WNOTHREAD, 4
	var info childInfo
	var errno syscall.Errno
	if block {
		_, _, errno = unix.Syscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&info)), options, 0, 0)
	} else {
		_, _, errno = unix.RawSyscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&info)), options|unix.WNOHANG, 0, 0)
	}
	if errno != 0 || info.Pid == 0 {
		return Event{}, errorOf(errno)
	}
	return Event{Tracee(info.Pid), info.Code != trapped, syscall.Signal(info.Status & 0xff), int(info.Status >> 8)}, nil
}

// Yield lets another thread have this processor.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// HasTracees reports whether the calling thread may still be tracing something.
func HasTracees() bool {
	_, err := Peek(false)
	return !errors.Is(err, unix.ECHILD)
}

// Collect takes the event that Peek saw. A stop needs that only if it is an exec.
func (e Event) Collect() {
	options := unix.WSTOPPED
	if e.Dead {
		options = unix.WEXITED
	}
	var info unix.Siginfo
	// If the event is gone, a newer one has replaced it and Peek finds that.
	_ = unix.Waitid(unix.P_PID, int(e.Tracee), &info, options|unix.WNOHANG|unix.WALL|unix.WNOTHREAD, nil)
}

// CPUTime returns the time that all threads of a process have used, or zero if it is gone.
func CPUTime(pid int) time.Duration {
	const schedulerClock = 2
	var ts unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|schedulerClock), &ts) != nil {
		return 0
	}
	return time.Duration(ts.Nano())
}

// Traced reports whether the calling thread traces t, by the kernel's own account.
func (t Tracee) Traced() bool {
	var info unix.Siginfo
	return t > 0 && unix.Waitid(unix.P_PID, int(t), &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WNOTHREAD, nil) == nil
}

// IgnoreChildSignals spares this process a signal, and Go's handler for it, each
// time that a tracee stops. Waiting for children works as before.
func IgnoreChildSignals() {
	var defaultAction [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0) // Only a saving.
}
