//go:build linux && (amd64 || arm64)

package broker

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

func (b *Broker) spawn(th *ptrace.Thread) ptrace.Decision {
	limit := b.plan.Limits.Procs
	if b.plan.Guards.Session {
		limit++ // for the spawner
	}
	switch {
	case b.plan.Limits.Procs == 0:
		return ptrace.Proceed()
	case b.tracer.Reserve(th, limit):
		return ptrace.Watch()
	}
	b.reporter.Of(th.ID).Reached(plan.MaxProcs)
	return ptrace.Answer(unix.EAGAIN)
}

// vetTarget lets a call through only if the process, or the process group, in
// its register belongs to the run. Zero names the caller or its group.
func (b *Broker) vetTarget(th *ptrace.Thread, rule *seccomp.Rule) ptrace.Decision {
	nr := th.Call.Nr
	target := int(int32(th.Call.Args[rule.Target]))
	if target < 0 && nr != unix.SYS_KILL && nr != unix.SYS_FCNTL {
		return ptrace.Proceed() // To the other calls it names no process, and the kernel says so.
	}
	if b.tracer.IsSpawner(target) {
		b.reporter.Of(th.ID).Refused(th, rule)
		return ptrace.Answer(unix.EPERM)
	}
	if nr == unix.SYS_SETPGID && target > 0 {
		// The kernel keeps the group within the session, where only the reaper's is not the run's.
		if b.tracer.OwnsGroup(target) || sys.Tracee(target).Traced() {
			return ptrace.Proceed()
		}
		return ptrace.Answer(unix.EPERM)
	}
	if target == 0 || sys.Tracee(target).Traced() || target < -1 && b.tracer.OwnsGroup(-target) {
		return ptrace.Proceed()
	}
	// In this order, a process that is being reaped is found either dead or gone.
	dead := b.tracer.IsDead(target)
	err := unix.Kill(target, 0)
	switch {
	case target != -1 && err != nil:
		return ptrace.Answer(err)
	case dead:
		return ptrace.Answer(nil) // Nothing can be done to a zombie, whoever it belongs to.
	}
	b.reporter.Of(th.ID).Refused(th, rule)
	return ptrace.Answer(unix.EPERM)
}
