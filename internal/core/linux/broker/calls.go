//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
)

// Enter decides a call that has not run yet.
func (b *Broker) Enter(th *ptrace.Thread) ptrace.Decision {
	b.measure(th)
	return b.decide(th)
}

// decide looks the call up afresh, as a filter of the command's own can also
// send calls here, with any data. A handler that changes the call comes back
// through decide, because the kernel does not send it here again.
func (b *Broker) decide(th *ptrace.Thread) ptrace.Decision {
	rule := b.table.Match(th.Call.Nr, &th.Call.Args)
	if rule == nil {
		return ptrace.Proceed()
	}
	if decision, isDatagram := b.connectDatagram(th); isDatagram {
		return decision
	}
	b.knock(th)
	switch rule.Do {
	case seccomp.Allow, seccomp.Emulate, seccomp.Supply: // The last two go on to the listener.
		return ptrace.Proceed()
	case seccomp.WatchPath:
		if !b.tracer.Ran() && rule.Path.Effect != seccomp.Runs {
			return ptrace.Proceed() // The canary.
		}
		b.redirectSharedMemory(th, rule)
		b.askForSupply(th, rule.Path)
		return ptrace.Watch()
	case seccomp.WatchAddress, seccomp.WatchSignal, seccomp.WatchMapping:
		if !b.tracer.Ran() {
			return ptrace.Proceed() // The listener, on its way to the helper.
		}
		return ptrace.Watch()
	case seccomp.Measure:
		if th.Call.Nr == unix.SYS_MEMFD_CREATE {
			return ptrace.Watch()
		}
		return ptrace.Proceed()
	case seccomp.VetAllocation:
		return b.vetAllocation(th)
	case seccomp.Spawn:
		return b.spawn(th)
	case seccomp.VetTarget:
		return b.vetTarget(th, rule)
	case seccomp.VetObject:
		return b.vetObject(th, rule)
	case seccomp.NamePeer:
		if b.network.Accepting(th) {
			return ptrace.Watch()
		}
		return ptrace.Proceed()
	case seccomp.BrokerPath:
		return b.brokerPath(th, rule)
	case seccomp.BrokerConnect:
		return b.brokerConnect(th, rule)
	case seccomp.Unpack:
		return b.unpackOpen(th, rule)
	case seccomp.AskForAccess:
		th.Call.Args[rule.Path.Flags] &^= unix.O_WRONLY // What is left is O_RDWR.
		return b.decide(th)
	case seccomp.Substitute:
		b.substituteSocket(th)
		return b.decide(th)
	case seccomp.Pretend, seccomp.Ignore:
		return ptrace.Answer(nil)
	case seccomp.Refuse, seccomp.RefuseSetuid:
		b.reporter.Of(th.ID).Refused(th, rule)
	case seccomp.Fail:
	}
	return ptrace.Answer(rule.Errno)
}

// Leave learns what it must from a call's result, and has the rest reported.
func (b *Broker) Leave(th *ptrace.Thread, result int64) int64 {
	const lastErrno = 4095
	var errno syscall.Errno
	if -lastErrno <= result && result < 0 {
		errno = syscall.Errno(-result)
	}
	switch {
	case errno == 0 && th.Call.Nr == unix.SYS_BIND:
		b.adoptSocket(th)
	case errno == 0 && th.Call.Nr == unix.SYS_MEMFD_CREATE && b.meter != nil:
		b.meter.MadeFile(int(th.ID), int(result))
	}
	if b.network != nil {
		b.network.Leave(th, result)
	}
	rule := b.table.Match(th.Call.Nr, &th.Call.Args)
	switch {
	case rule == nil:
		return result
	case result == sys.RestartUnlessHandled && (rule.Do == seccomp.Supply || th.Call.Nr == unix.SYS_SOCKET):
		return sys.RestartAlways // A signal took it out of the listener's queue.
	case rule.Do == seccomp.Supply:
		return suppliedResult(th, result)
	case errno == unix.EBUSY && rule.Path != nil && rule.Path.Effect == seccomp.Renames && b.replaceGitConfig(th, rule.Path):
		return 0
	}
	shown := b.reporter.Of(th.ID).Answered(th, rule, errno)
	if errno == 0 {
		return result
	}
	return -int64(cmp.Or(shown, errno))
}

// Signaled passes a signal on to the reporter.
func (b *Broker) Signaled(th *ptrace.Thread, signal syscall.Signal) {
	b.reporter.Of(th.ID).Signaled(th, signal)
}

// unpackOpen turns a plain openat2 into openat.
func (b *Broker) unpackOpen(th *ptrace.Thread, rule *seccomp.Rule) ptrace.Decision {
	var how unix.OpenHow
	args := &th.Call.Args
	if args[3] != unix.SizeofOpenHow || th.Read(args[2], sys.View(&how)) != nil || how.Resolve != 0 || (how.Flags|how.Mode)>>32 != 0 {
		b.reporter.Of(th.ID).Refused(th, rule)
		return ptrace.Answer(rule.Errno)
	}
	th.Call.Nr, args[2], args[3] = unix.SYS_OPENAT, how.Flags, how.Mode
	return b.decide(th)
}
