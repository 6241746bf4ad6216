//go:build linux && (amd64 || arm64)

package ptrace

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// Handler knows the policy, which the tracer does not. The thread is stopped during each method.
type Handler interface {
	// Enter decides a call that the filter has sent. It may change th.Call.
	Enter(th *Thread) Decision
	// Notified decides a call that the filter has sent to the listener, and runs on
	// the listener's thread. It must not change th.Call, or hold the thread. For
	// Watch, the call is made again and goes to Summoned.
	Notified(th *Thread) Decision
	// Summoned is Enter for the next call of such a thread, which may be a signal
	// handler's instead. The filter has yet to see it, so it must not be cancelled.
	Summoned(th *Thread) Decision
	// WasQueued reports whether a call that a signal has interrupted can only have
	// been waiting for the listener.
	WasQueued(th *Thread) bool
	// Leave gets the result of a call that was watched or changed, and returns the one to pass on.
	Leave(th *Thread, result int64) int64
	// Signaled is called before a signal is delivered.
	Signaled(th *Thread, signal syscall.Signal)
	// Exiting is called before a thread exits, if exits are watched.
	Exiting(th *Thread)
	// MemoryGone is called once a thread has died or has run another program.
	MemoryGone(th *Thread)
}

// Decision is what to do with a call that has not run yet. The zero value cancels it.
type Decision struct {
	then   sequel
	result int64
}

type sequel uint8

const (
	cancel  sequel = iota // give it result instead
	proceed               // let it run
	watch                 // let it run, and look at its result
	hold                  // leave it alone, as something else answers it
)

// Proceed lets a call run.
func Proceed() Decision { return Decision{then: proceed} }

// Watch lets a call run, and has its result go to Handler.Leave.
func Watch() Decision { return Decision{then: watch} }

// Answer cancels a call, and has it succeed or fail with err.
func Answer(err error) Decision { return Decision{cancel, -int64(Errno(err))} }

// Return cancels a call, and has it return value or fail with err.
func Return(value int64, err error) Decision {
	if err != nil {
		return Answer(err)
	}
	return Decision{cancel, value}
}

// Errno returns what a thread sees of err, which is zero for nil.
func Errno(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	errno := unix.EIO
	errors.As(err, &errno)
	return errno
}

func (t *Tracer) enter(th *Thread, decide func(*Thread) Decision) error {
	th.asked.Nr = -1 // It stays so if the thread has been killed since, and is in no call.
	if err := th.ID.ReadCall(&th.asked); err != nil {
		return err
	}
	th.Call = th.asked
	return t.carryOut(th, decide(th))
}

func (t *Tracer) carryOut(th *Thread, d Decision) error {
	var err error
	request := unix.PTRACE_CONT
	switch {
	case d.then == hold:
		sys.Event{Tracee: th.ID}.Collect()
		return nil
	case d.then == cancel:
		err = th.ID.Skip(d.result)
	case th.Call != th.asked:
		request, err = unix.PTRACE_SYSCALL, th.ID.Replace(th.Call.Nr, th.Call.Args)
	case d.then == watch:
		request = unix.PTRACE_SYSCALL
	}
	if err != nil {
		return err
	}
	t.setWatched(th, request == unix.PTRACE_SYSCALL)
	return th.ID.Request(request, 0)
}

func (t *Tracer) leave(th *Thread) error {
	exit := sys.Call{Nr: -int64(unix.EINTR)} // As in enter.
	if err := th.ID.ReadCall(&exit); err != nil {
		return err
	}
	t.settle(th)
	th.waited = th.passed && exit.Nr == sys.RestartUnlessHandled
	result := t.handler.Leave(th, exit.Nr)
	th.Memo = nil
	if result != exit.Nr || th.Call != th.asked {
		if err := th.ID.Finish(th.asked.Nr, th.asked.Args, result); err != nil {
			return err
		}
	}
	return th.ID.Request(unix.PTRACE_CONT, 0)
}
