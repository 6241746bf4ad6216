//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// census is what the process cap counts besides live threads.
type census struct {
	// spawning counts the calls that have been let through and not yet returned.
	spawning int
	// zombies may not have been reaped yet, and so may still hold a process id.
	zombies []int
	born    int
}

func (t *Tracer) noteZombie(pid int) {
	if len(t.zombies) == cap(t.zombies) {
		t.forgetReaped()
	}
	t.zombies = append(t.zombies, pid)
}

func (t *Tracer) forgetReaped() {
	t.zombies = slices.DeleteFunc(t.zombies, func(pid int) bool { return unix.Kill(pid, 0) != nil })
}

func (t *Tracer) spawn(th *thread) decision {
	full := func() bool { return int64(len(t.threads)+t.spawning+len(t.zombies)) >= t.plan.Limits.Procs }
	if t.plan.Limits.Procs == 0 {
		return decision{then: proceed}
	}
	if full() {
		t.forgetReaped()
		if full() {
			t.limitHit(plan.MaxProcs)
			return fail(unix.EAGAIN)
		}
	}
	th.spawning = true
	t.spawning++
	return decision{then: watch}
}

// settle gives back the place that the thread's call had reserved.
func (t *Tracer) settle(th *thread) {
	if th.spawning {
		th.spawning = false
		t.spawning--
	}
}

// judgeSignal reports a signal for a process of the host's, which a run with
// process ids of its own cannot even name.
func (t *Tracer) judgeSignal(th *thread, errno syscall.Errno) {
	const ownProcesses = 2 // pid 1 and the maker of sockets
	pid := int(int32(th.call.Args[0]))
	neverInside := max(pid, -pid) > t.born+ownProcesses
	if errno == unix.EPERM || errno == unix.ESRCH && neverInside && unix.Kill(pid, 0) == nil {
		t.deny(plan.OpSignal, strconv.Itoa(pid), "")
	}
}

// vetTarget lets a call through only if the process, or the process group, in
// its register belongs to the run. Zero names the caller or its group.
func (t *Tracer) vetTarget(th *thread) decision {
	nr := th.call.Nr
	target := int(int32(th.call.Args[th.rule.Target]))
	if nr == unix.SYS_SETPGID && target > 0 {
		// The kernel keeps the group within the session, where only the reaper's is not the run's.
		if t.ownsGroup(target) || sys.Tracee(target).Traced() {
			return decision{then: proceed}
		}
		return fail(unix.EPERM)
	}
	if target == 0 || sys.Tracee(target).Traced() || target < -1 && t.ownsGroup(-target) {
		return decision{then: proceed}
	}
	// In this order, a process that is being reaped is found either dead or gone.
	dead := t.isDead(target)
	err := unix.Kill(target, 0)
	switch {
	case target != -1 && err != nil:
		return answer(err)
	case dead:
		return answer(nil) // Nothing can be done to a zombie, whoever it belongs to.
	case th.rule.Name != "":
		t.deny(plan.OpSyscall, th.rule.Name, "")
	case nr != unix.SYS_KILL || int32(th.call.Args[1]) != 0: // Signal 0 only asks whether it exists.
		t.deny(plan.OpSignal, strconv.Itoa(target), "")
	}
	return fail(unix.EPERM)
}

// isDead reports whether a process, or one in a group, has ended and awaits its parent.
func (t *Tracer) isDead(target int) bool {
	if target < 0 {
		return target != -1 && slices.ContainsFunc(t.zombies, inGroup(-target))
	}
	state := statusOf(target, "State")
	return state == "Z" || state == "X"
}

// ownsGroup relies on the run having a session of its own: a group with one of
// its processes in it has no others.
func (t *Tracer) ownsGroup(group int) bool {
	member := inGroup(group)
	for id := range t.threads {
		if member(int(id)) && id.Traced() {
			return true
		}
	}
	return false
}

func inGroup(group int) func(pid int) bool {
	return func(pid int) bool {
		got, err := unix.Getpgid(pid)
		return !errors.Is(err, unix.ESRCH) && got == group
	}
}
