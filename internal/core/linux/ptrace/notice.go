//go:build linux && (amd64 || arm64)

package ptrace

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// notice is a call that waits for the listener. The methods in this file are for its thread.
type notice struct {
	listener sys.Listener
	id       uint64
	deferred *atomic.Int32
	// text is the string that was last read, at textAt.
	text   string
	textAt uint64
}

func (n *notice) add(how uint32, fd, at, flags int) (int, error) {
	return n.listener.Add(sys.Addition{ID: n.id, Flags: how, FD: uint32(fd), At: uint32(at), FileFlags: uint32(flags & unix.O_CLOEXEC)})
}

// Give answers the call with a copy of fd. Of flags, only O_CLOEXEC counts.
func (th *Thread) Give(fd, flags int) Decision {
	if _, err := th.notice.add(unix.SECCOMP_ADDFD_FLAG_SEND, fd, 0, flags); err != nil {
		return Answer(err)
	}
	return Decision{then: hold}
}

// Add gives the thread a copy of fd, and returns its number.
func (th *Thread) Add(fd, flags int) (int, error) { return th.notice.add(0, fd, 0, flags) }

// Swap puts a copy of fd in place of the thread's descriptor at.
func (th *Thread) Swap(fd, at, flags int) error {
	_, err := th.notice.add(unix.SECCOMP_ADDFD_FLAG_SETFD, fd, at, flags)
	return err
}

// Defer answers the call from a goroutine, so that one which waits stalls no other.
// It repeats try until that is done. With interruptible, a signal ends the wait with
// EINTR. In the end it calls release, with the answer.
func (th *Thread) Defer(interruptible bool, try func() (done bool, err error), release func(error)) Decision {
	n := *th.notice
	own, err := unix.FcntlInt(uintptr(n.listener), unix.F_DUPFD_CLOEXEC, 0) // The listener may be closed first.
	if err == nil && n.deferred.Load() >= maxTasks {
		unix.Close(own)
		err = unix.EAGAIN
	}
	if err != nil {
		release(err)
		return Answer(err)
	}
	n.listener = sys.Listener(own)
	n.deferred.Add(1)
	waiter := &Thread{ID: th.ID, notice: &n}
	go func() {
		defer n.deferred.Add(-1)
		defer unix.Close(own)
		err := waiter.retry(interruptible, try)
		release(err)
		n.listener.Answer(n.id, Answer(err).result)
	}()
	return Decision{then: hold}
}

func (th *Thread) retry(interruptible bool, try func() (bool, error)) error {
	const longest = 20 * time.Millisecond
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, longest) {
		done, err := try()
		switch {
		case done:
			return err
		case th.Gone(), interruptible && th.hasSignal():
			return unix.EINTR
		}
		time.Sleep(pause)
	}
}
