//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// decision is what to do with a call that has not run yet. The zero value cancels it.
type decision struct {
	then   sequel
	result int64
}

type sequel uint8

const (
	cancel  sequel = iota // give it result instead
	proceed               // let it run
	watch                 // let it run, and look at its result
	hold                  // leave the thread stopped: a connection is being made for it
)

func fail(errno syscall.Errno) decision { return decision{cancel, -int64(errno)} }

// answer is the decision for a call that the tracer performed.
func answer(err error) decision {
	if err == nil {
		return decision{}
	}
	return fail(errnoOf(err))
}

func errnoOf(err error) syscall.Errno {
	errno := unix.EIO
	errors.As(err, &errno)
	return errno
}

func (t *Tracer) enter(th *thread) error {
	th.asked.Nr = -1 // It stays so if the thread has been killed since, and is in no call.
	if err := th.id.ReadCall(&th.asked); err != nil {
		return err
	}
	th.call = th.asked
	t.measure(th)
	return t.carryOut(th, t.decide(th))
}

func (t *Tracer) carryOut(th *thread, d decision) error {
	var err error
	request := unix.PTRACE_CONT
	switch {
	case d.then == hold:
		sys.Event{Tracee: th.id}.Collect()
		return nil
	case d.then == cancel:
		err = th.id.Skip(d.result)
	case th.call != th.asked:
		request, err = unix.PTRACE_SYSCALL, th.id.Replace(th.call.Nr, th.call.Args)
	case d.then == watch:
		request = unix.PTRACE_SYSCALL
	}
	if err != nil {
		return err
	}
	return th.id.Request(request, 0)
}

// decide looks the call up afresh, as a filter of the command's own can also
// send calls here, with any data. A handler that changes the call comes back
// through decide, because the kernel does not filter it again.
func (t *Tracer) decide(th *thread) decision {
	rule := t.table.Match(th.call.Nr, &th.call.Args)
	th.rule = rule
	if rule == nil {
		return decision{then: proceed}
	}
	switch rule.Do {
	case seccomp.Allow:
		return decision{then: proceed}
	case seccomp.WatchPath:
		t.begun = t.begun || rule.Path.Effect == seccomp.Runs
		if !t.begun {
			return decision{then: proceed} // The canary.
		}
		t.redirectSharedMemory(th)
		return decision{then: watch}
	case seccomp.WatchAddress, seccomp.WatchSignal, seccomp.WatchMapping:
		return decision{then: watch}
	case seccomp.Measure:
		if th.call.Nr == unix.SYS_MEMFD_CREATE {
			return decision{then: watch}
		}
		return decision{then: proceed}
	case seccomp.VetAllocation:
		return t.vetAllocation(th)
	case seccomp.Spawn:
		return t.spawn(th)
	case seccomp.VetTarget:
		return t.vetTarget(th)
	case seccomp.BrokerPath:
		return t.brokerPath(th)
	case seccomp.BrokerConnect:
		return t.brokerConnect(th)
	case seccomp.Unpack:
		return t.unpackOpen(th)
	case seccomp.AskForAccess:
		th.call.Args[rule.Path.Flags] &^= unix.O_WRONLY // What is left is O_RDWR.
		return t.decide(th)
	case seccomp.Substitute:
		t.substituteSocket(th)
		return t.decide(th)
	case seccomp.Pretend, seccomp.Ignore:
		return answer(nil)
	case seccomp.RefuseSetuid:
		t.deny(plan.OpMetadata, t.readFileOp(th).at.target(), "")
	case seccomp.Refuse:
		t.deny(plan.OpSyscall, rule.Name, rule.Hint)
	case seccomp.Fail:
	}
	return fail(rule.Errno)
}

func (t *Tracer) leave(th *thread) error {
	exit := sys.Call{Nr: -int64(unix.EINTR)} // As in enter.
	if err := th.id.ReadCall(&exit); err != nil {
		return err
	}
	t.settle(th)
	result := exit.Nr
	if th.rule != nil {
		result = t.judge(th, result)
	}
	if result != exit.Nr || th.call != th.asked {
		if err := th.id.Finish(th.asked.Nr, th.asked.Args, result); err != nil {
			return err
		}
	}
	return th.id.Request(unix.PTRACE_CONT, 0)
}

// judge records what the kernel's answer shows, and returns the answer to pass on.
func (t *Tracer) judge(th *thread, result int64) int64 {
	const lastErrno = 4095
	var errno syscall.Errno
	if -lastErrno <= result && result < 0 {
		errno = syscall.Errno(-result)
	}
	switch th.rule.Do {
	case seccomp.WatchPath:
		t.judgePath(th, errno)
	case seccomp.WatchSignal:
		t.judgeSignal(th, errno)
	case seccomp.WatchMapping:
		if errno == unix.ENOMEM && t.overAddressSpace(th) {
			t.limitHit(plan.MaxAddressSpace)
		}
	case seccomp.Measure:
		if th.call.Nr == unix.SYS_MEMFD_CREATE && errno == 0 {
			t.Meter.MadeFile(int(th.id), int(result))
		}
	case seccomp.WatchAddress:
		if shown := t.judgeAddress(th, errno); shown != errno {
			return -int64(shown)
		}
	default:
	}
	return result
}

// unpackOpen turns a plain openat2 into openat.
func (t *Tracer) unpackOpen(th *thread) decision {
	var how unix.OpenHow
	args := &th.call.Args
	if args[3] != unix.SizeofOpenHow || th.read(args[2], sys.View(&how)) != nil || how.Resolve != 0 || (how.Flags|how.Mode)>>32 != 0 {
		t.deny(plan.OpSyscall, th.rule.Name, "")
		return fail(th.rule.Errno)
	}
	th.call.Nr, args[2], args[3] = unix.SYS_OPENAT, how.Flags, how.Mode
	return t.decide(th)
}
