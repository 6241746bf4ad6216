package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Outcome is what became of a plan, once its whole tree is dead.
type Outcome struct {
	// Started is false only if the command certainly never began.
	Started bool
	Failure *Failure
	// Exited says that Code holds the command's exit code. Otherwise Signal,
	// if it is not zero, ended the command.
	Exited       bool
	Code, Signal int
	// Stragglers names the processes that outlived the command, and were killed.
	Stragglers   []string
	CPU          time.Duration
	PeakMemory   int64
	MemoryMethod MemoryMethod
	// SessionEnded says that the command's session is over, and that its own job is about to return.
	SessionEnded bool
}

// MemoryMethod says how memory was measured.
type MemoryMethod string

// The memory methods.
const (
	ByCgroup   MemoryMethod = "cgroup"
	BySampling MemoryMethod = "sampling"
	ByRusage   MemoryMethod = "rusage"
)

// Code is the kind of a Failure.
type Code string

// The kinds of failure.
const (
	Invalid       Code = "invalid"
	Unavailable   Code = "unavailable"
	Setup         Code = "setup"
	Canary        Code = "canary"
	NotFound      Code = "not-found"
	NotExecutable Code = "not-executable"
	Canceled      Code = "canceled"
	Internal      Code = "internal"
)

// Ability is something that a host proves only when it is tried.
type Ability uint8

// The abilities.
const (
	Tracing   Ability = iota + 1 // ptrace
	Borrowing                    // pidfd_getfd
	Listening                    // seccomp notifications
	Isolating                    // the plan's way of acquiring privilege
)

// Failure is why a run did not start, or did not finish.
type Failure struct {
	Code          Code
	Message, Hint string
	// Lacks names the ability whose absence caused the failure. A plan that
	// does without it may still work.
	Lacks Ability
	// NeedsNamespaces says that the namespace backend could enforce what was refused.
	NeedsNamespaces bool
	// Transient says that the cause may pass, so it shows nothing about the host.
	Transient bool
	// Link is set if the cause is a link that a run could have made.
	Link RefusedLink
}

// RefusedLink says where the value of a flag, named without its dashes, leads.
type RefusedLink struct{ Flag, Target string }

// Fail returns a failure with a formatted message. It is transient if an error
// among args is, and then it never blames the request.
func Fail(code Code, format string, args ...any) *Failure {
	f := &Failure{Code: code, Message: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if err, ok := arg.(error); ok && IsTransient(err) {
			f.Transient = true
		}
	}
	if f.Transient && code == Invalid {
		f.Code = Setup
	}
	return f
}

// IsTransient reports whether err is a shortage, or the loss of a process.
func IsTransient(err error) bool {
	return slices.ContainsFunc([]error{
		syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.EAGAIN,
		syscall.ENOSPC, syscall.EDQUOT, syscall.EUSERS, syscall.ESRCH,
	}, func(cause error) bool { return errors.Is(err, cause) })
}

// WithHint adds what to do next.
func (f *Failure) WithHint(hint string) *Failure {
	f.Hint = hint
	return f
}

// Lacking records the ability whose absence caused the failure. A transient
// failure is no reason for a weaker plan, with one exception: a quota of
// namespaces that is zero gives the same error as one that is used up.
func (f *Failure) Lacking(ability Ability) *Failure {
	if f.Transient && ability != Isolating {
		f.Code = Setup
		return f
	}
	f.Lacks = ability
	return f
}

// ExecFailure explains why a plan's program could not be run. A zero errno
// means that none of its candidates exists.
func ExecFailure(p *Plan, errno syscall.Errno) *Failure {
	switch name := p.Args[0]; errno {
	case 0:
		hint := "give its full path, or pass your own PATH with --env PATH"
		if strings.Contains(name, " ") {
			hint = "no shell reads the command: give each word as an argument, or use sh -c"
		}
		return Fail(NotFound, "run %q: not found in the run's PATH", name).WithHint(hint)
	case syscall.ENOENT, syscall.ENOTDIR:
		return Fail(NotFound, "run %q: it, or its interpreter, does not exist", name)
	case syscall.E2BIG:
		return Fail(Invalid, "run %q: %v", name, errno)
	case syscall.ENOEXEC:
		return Fail(NotExecutable, "run %q: %v", name, errno).WithHint("a script needs a #! line")
	default:
		return Fail(NotExecutable, "run %q: %v", name, errno)
	}
}
