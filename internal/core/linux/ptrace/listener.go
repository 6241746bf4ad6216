//go:build linux && (amd64 || arm64)

package ptrace

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// A stop wakes the tracer on another processor, and that is most of its cost. So
// the commonest calls come as notifications, which hand the processor over
// directly. A thread of their own serves them. Where a call's result is wanted
// after all, that thread has it made again under the tracer.

// listening is what the listening thread and the tracer's share.
type listening struct {
	// serving is held while a notification is handled, and guards over.
	serving sync.Mutex
	over    bool
	// These are guarded by the tracer's mu. A summoned thread has a SIGSTOP of
	// the listener's pending, and a watched one stops when its call returns.
	// A passed one is watched, and has left the queue.
	summoned, watched, passed map[sys.Tracee]bool
	// deferred counts the calls that wait for a later answer.
	deferred atomic.Int32
}

// Listen serves a filter's notifications, and closes fd once no process has the
// filter. Any goroutine may call it while Run runs.
func (t *Tracer) Listen(fd int) {
	t.listens.Store(true)
	go func() {
		defer unix.Close(fd) // From then on, every notified call fails.
		runtime.LockOSThread()
		regain, err := sys.ShedCapabilities()
		if err != nil {
			t.Abort()
			return
		}
		t.serve(sys.Listener(fd))
		if regain() == nil {
			runtime.UnlockOSThread()
		}
	}()
}

func (t *Tracer) serve(listener sys.Listener) {
	listener.HandOverDirectly(true)
	var n sys.Notification
	th := &Thread{notice: new(notice)}
	for listener.Receive(&n) {
		// Another caller than the last may be from another processor. Woken on this
		// one, the jobs of a parallel build would end up sharing it.
		elsewhere := th.ID != 0 && th.ID != sys.Tracee(n.Thread)
		th.ID, th.Call.Nr, th.Call.Args = sys.Tracee(n.Thread), int64(n.Nr), n.Args
		*th.notice = notice{listener: listener, id: n.ID, deferred: &t.deferred}
		d := t.notified(th)
		if d.then == hold {
			continue
		}
		if d.then == watch {
			d = t.summon(th)
		}
		if elsewhere {
			listener.HandOverDirectly(false)
		}
		if d.then == proceed {
			listener.Continue(n.ID)
		} else {
			listener.Answer(n.ID, d.result)
		}
		if elsewhere {
			listener.HandOverDirectly(true)
		}
	}
}

func (t *Tracer) notified(th *Thread) Decision {
	t.serving.Lock()
	defer t.serving.Unlock()
	if t.over {
		return Answer(unix.ESRCH)
	}
	return t.handler.Notified(th)
}

func (t *Tracer) stopServing() {
	t.serving.Lock()
	defer t.serving.Unlock()
	t.over = true
}

// summon has the thread stop for the tracer and then make its call again, unless
// the tracer is already watching it. Only the tracer's own thread could interrupt
// it, so it gets the one signal that it cannot block, which is never delivered.
func (t *Tracer) summon(th *Thread) Decision {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watched[th.ID] {
		t.passed[th.ID] = true
		return Proceed()
	}
	// A thread that still waits is not dead, and bury needs the lock, so the number stays its own.
	if th.Gone() || th.ID.Signal(unix.SIGSTOP) != nil {
		return Proceed()
	}
	t.summoned[th.ID] = true
	return Decision{cancel, sys.RestartAlways}
}

// wasSummoned reports whether the SIGSTOP that a thread is stopped with is the listener's.
func (t *Tracer) wasSummoned(th *Thread) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.summoned[th.ID] {
		return false
	}
	sender, _ := th.ID.SignalSender() // A thread that is gone takes no signal.
	if sender != 0 && sender != os.Getpid() {
		return false
	}
	delete(t.summoned, th.ID)
	return true
}

func (t *Tracer) setWatched(th *Thread, watched bool) {
	if th.watched == watched {
		return
	}
	th.watched = watched
	t.mu.Lock()
	defer t.mu.Unlock()
	if watched {
		t.watched[th.ID] = true
	} else {
		th.passed = t.passed[th.ID]
		delete(t.watched, th.ID)
		delete(t.passed, th.ID)
	}
}

// deliver passes a signal on. One that has taken a call out of the listener's
// queue must not make it fail with EINTR, as it never would outside.
func (t *Tracer) deliver(th *Thread, signal syscall.Signal, waited bool) error {
	if signal == unix.SIGSTOP && t.wasSummoned(th) {
		th.returning = true
		return th.ID.Request(unix.PTRACE_SYSCALL, 0)
	}
	if th.ID == t.spawner {
		return th.ID.Request(unix.PTRACE_CONT, 0) // Being traced, even pid 1 could be stopped.
	}
	t.handler.Signaled(th, signal)
	if t.listens.Load() && !waited && th.ID.Interrupted(&th.Call) && t.handler.WasQueued(th) {
		if err := th.ID.Finish(th.Call.Nr, th.Call.Args, sys.RestartAlways); err != nil {
			return err
		}
	}
	return th.ID.Request(unix.PTRACE_CONT, uintptr(signal))
}
