//go:build linux && (amd64 || arm64)

package ptrace

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// families is what the tracer of a session knows beyond that of a run.
type families struct {
	// spawner forks the commands, and gets no signal.
	spawner sys.Tracee
	births  chan struct{}
	// ended is guarded by the tracer's mu.
	ended map[sys.Family]bool
}

// SetSpawner names a session's first process. Call it before Run.
func (t *Tracer) SetSpawner(pid int) { t.spawner, t.births = sys.Tracee(pid), make(chan struct{}, 1) }

// Births has a token whenever a session has gained a process. It is nil in any other run.
func (t *Tracer) Births() <-chan struct{} { return t.births }

// IsSpawner reports whether the target of a signal is a session's first process, or its group.
func (t *Tracer) IsSpawner(target int) bool {
	return t.spawner != 0 && max(target, -target) == int(t.spawner)
}

// EndFamily has each new process of a family killed at birth, so that none can
// outrun whoever kills the rest. Any goroutine may call it.
func (t *Tracer) EndFamily(family sys.Family) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended == nil {
		t.ended = map[sys.Family]bool{}
	}
	t.ended[family] = true
}

// noteBirth is called with the tracer's mu held.
func (t *Tracer) noteBirth(pid int) {
	select {
	case t.births <- struct{}{}:
	default:
	}
	if len(t.ended) == 0 {
		return
	}
	if family, _ := sys.FamilyOf(pid); t.ended[family] {
		_ = unix.Kill(pid, unix.SIGKILL) // It fails only for the dead.
	}
}
