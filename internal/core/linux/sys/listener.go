//go:build linux && (amd64 || arm64)

package sys

import (
	"errors"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listener is the descriptor on which a filter's notifications arrive.
type Listener int

// Notification is a call that waits for an answer.
type Notification struct {
	ID     uint64
	Thread int32
	_      uint32
	Nr     int32
	_      uint32
	_      uint64
	Args   Args
}

type response struct {
	id           uint64
	value        int64
	errno, flags int32
}

func (l Listener) request(request uintptr, data unsafe.Pointer) error {
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(data))
	return errorOf(errno)
}

// HandOverDirectly says whether a caller and the listening thread wake each other
// on the processor that the waker is on. Before Linux 6.6 they never do.
func (l Listener) HandOverDirectly(directly bool) {
	var flags uintptr
	if directly {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) // Only a saving.
}

// Receive waits for a call. It reports false once no process has the filter.
// Only one thread may use it.
func (l Listener) Receive(n *Notification) bool {
	// Before Linux 6.11 only poll tells of that end, and the request would wait for ever.
	for polls := !receiveEnds(); ; polls = true {
		if polls && !l.await() {
			return false
		}
		*n = Notification{}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(n)))
		if errno == 0 { // Otherwise a signal has taken the call back, or it is the end.
			return true
		}
	}
}

var receiveEnds = sync.OnceValue(func() bool { return KernelAtLeast(6, 11) })

func (l Listener) await() bool {
	ready := []unix.PollFd{{Fd: int32(l), Events: unix.POLLIN}}
	for ready[0].Revents == 0 {
		_, _ = unix.Poll(ready, -1) // After an interruption nothing is ready.
	}
	return ready[0].Revents&unix.POLLIN != 0
}

// Continue lets a call run.
func (l Listener) Continue(id uint64) {
	l.send(&response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

// Answer cancels a call, and gives it a result or a negated errno.
func (l Listener) Answer(id uint64, result int64) {
	l.send(&response{id: id, value: max(result, 0), errno: int32(min(result, 0))})
}

// Addition is a descriptor to copy into the process whose call waits.
type Addition struct {
	ID uint64
	// Flags are those of SECCOMP_IOCTL_NOTIF_ADDFD, and FileFlags is O_CLOEXEC or zero.
	Flags, FD, At, FileFlags uint32
}

// Add returns the number of the copy. The calling thread must be locked.
func (l Listener) Add(a Addition) (int, error) {
	// Interrupted, an addition that answers the call would leave it with descriptor 0.
	all, old := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return 0, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&a)))
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) // The same call has just worked.
	return int(fd), errorOf(errno)
}

func (l Listener) send(r *response) {
	for errors.Is(l.request(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(r)), unix.EINTR) { // Otherwise it fails only for the dead.
		continue
	}
}

// Waits reports whether a call still waits for its answer.
func (l Listener) Waits(id uint64) bool {
	return !errors.Is(l.request(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id)), unix.ENOENT)
}
