//go:build linux && (amd64 || arm64)

package ptrace

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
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

// Reserve takes a place for the process or thread that th is about to make, if
// the run has fewer than limit. The call must then be watched.
func (t *Tracer) Reserve(th *Thread, limit int64) bool {
	full := func() bool { return int64(len(t.threads)+t.spawning+len(t.zombies)) >= limit }
	if full() {
		t.forgetReaped()
	}
	if full() {
		return false
	}
	th.spawning = true
	t.spawning++
	return true
}

// Born returns how many processes and threads the run has had.
func (t *Tracer) Born() int { return t.born }

// settle gives back the place that the thread's call had reserved.
func (t *Tracer) settle(th *Thread) {
	if th.spawning {
		th.spawning = false
		t.spawning--
	}
}

// IsDead reports whether a process, or one in a group, has ended and awaits its parent.
func (t *Tracer) IsDead(target int) bool {
	if target < 0 {
		return target != -1 && slices.ContainsFunc(t.zombies, inGroup(-target))
	}
	state := Status(target, "State")
	return state == "Z" || state == "X"
}

// OwnsGroup relies on the run having a session of its own: a group with one of
// its processes in it has no others.
func (t *Tracer) OwnsGroup(group int) bool {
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
