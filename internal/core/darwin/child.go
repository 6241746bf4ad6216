//go:build linux || darwin

package darwin

import (
	"errors"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

// enter is the whole of the child. It returns only if the command did not begin.
func (s system) enter() error {
	for fd := childFD; fd < keeperFD; fd++ {
		syscall.CloseOnExec(fd) // So the command can neither forge a message nor hold one back.
	}
	supervisor := channelOn(childFD)
	var e entry
	var limits []rlimit
	if err := supervisor.receive(&e); err != nil {
		return err
	}
	if err := supervisor.send(s.try(e.Canary)); err != nil {
		return err
	}
	if err := supervisor.receive(&limits); err != nil {
		return err
	}
	return supervisor.send(e.become(limits))
}

func (e *entry) become(limits []rlimit) *plan.Failure {
	if err := syscall.Chdir(string(e.Dir)); err != nil {
		return plan.Fail(plan.Setup, "enter %q: %v", e.Dir, err)
	}
	for fd := range 3 {
		if err := unix.Dup2(stdinFD+fd, fd); err != nil {
			return plan.Fail(plan.Setup, "take the standard streams: %v", err)
		}
	}
	for _, limit := range limits {
		if err := limit.lower(); err != nil {
			return plan.Fail(plan.Setup, "set resource limits: %v", err)
		}
	}
	args, env := e.Args.strings(), e.Env.strings()
	var errno syscall.Errno
	for _, program := range e.Programs.strings() {
		if strings.Contains(args[0], "/") || unix.Access(program, unix.F_OK) == nil {
			errno = errnoOf(syscall.Exec(program, args, env))
		}
	}
	return plan.ExecFailure(&plan.Plan{Command: plan.Command{Args: args}}, errno)
}

func errnoOf(err error) syscall.Errno {
	errno, _ := errors.AsType[syscall.Errno](err) // Success is zero.
	return errno
}
