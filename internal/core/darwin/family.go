//go:build linux || darwin

package darwin

import (
	"fmt"
	"syscall"
	"time"
)

// identity tells a process from a later one that has its id.
type identity struct {
	pid   int
	start int64
}

// process is one row of the system's table. Its session is zero if unknown.
type process struct {
	identity
	parent, session, uid int
	zombie               bool
}

// family is the keeper's descendants, as far as they can be known. A process
// that starts a session and loses its parent between two looks is missed.
type family struct {
	// keeper leads the run's first session, and is not a member.
	keeper  int
	list    func() ([]process, error)
	signal  func(pid int, signal syscall.Signal) error
	members map[identity]bool
}

// look returns the living members. A process joins by its parent, or by sharing
// a session with a member, as nobody can enter a session from outside.
func (f *family) look() (living []identity, err error) {
	table, err := f.list()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	members := map[identity]bool{}
	parents, sessions := map[int]bool{f.keeper: true}, map[int]bool{f.keeper: true}
	for grown := true; grown; {
		grown = false
		for _, p := range table {
			related := f.members[p.identity] || parents[p.parent] || sessions[p.session]
			if !related || members[p.identity] || p.pid == f.keeper || p.pid <= 1 {
				continue
			}
			members[p.identity], parents[p.pid], grown = true, true, true
			if p.session > 1 {
				sessions[p.session] = true
			}
			if !p.zombie {
				living = append(living, p.identity)
			}
		}
	}
	f.members = members
	return living, nil
}

// sweep kills every member. It stops them all first, because killing a parent
// cuts the tie to a child that it has just made.
func (f *family) sweep(patience time.Duration) error {
	const maxStopRounds = 16
	stopped := map[identity]bool{}
	for round, before := 0, -1; round < maxStopRounds && len(stopped) > before; round++ {
		before = len(stopped)
		living, _ := f.look() // The next loop reports it.
		for _, p := range living {
			stopped[p] = true
			_ = f.signal(p.pid, syscall.SIGSTOP) // It may have ended.
		}
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		living, err := f.look()
		if err != nil {
			for p := range stopped {
				living = append(living, p)
			}
		}
		for _, p := range living {
			_ = f.signal(p.pid, syscall.SIGKILL) // The next look tells.
		}
		switch {
		case err != nil, len(living) == 0:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("process %d is still there after %v", living[0].pid, patience)
		}
	}
}
