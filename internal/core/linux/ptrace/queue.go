//go:build linux && (amd64 || arm64)

package ptrace

import (
	"time"

	"github.com/confine/confine/internal/core/linux/sys"
)

// queue makes waiting fair. The kernel always names its newest tracee that is
// ready, so a few busy ones could keep the tracer from ever seeing the rest.
type queue struct {
	turns   int
	waiting []sys.Event
	// shortWaits rises with each short wait, and falls faster with each long one.
	shortWaits int
}

// roundEvery is how many events are taken as they come before each ready tracee has a turn.
const roundEvery = 16

func (t *Tracer) next() (sys.Event, error) {
	t.turns++
	if t.turns >= roundEvery && len(t.waiting) == 0 && len(t.threads) > 2 {
		t.gather()
	}
	if len(t.waiting) > 0 {
		event := t.waiting[0]
		t.waiting, t.turns = t.waiting[1:], 0
		return event, nil
	}
	// A task cannot interrupt a wait for the kernel, so the two take turns.
	for len(t.pending) > 0 {
		if len(t.finished) == 0 {
			if event, err := sys.Peek(false); err != nil || event.Tracee != 0 {
				return event, err
			}
		}
		t.awaitTask(200 * time.Microsecond)
	}
	return t.await()
}

// await polls briefly while events are dense: waking an idle processor costs more than most calls do.
func (t *Tracer) await() (sys.Event, error) {
	const patience, streak = 80 * time.Microsecond, 200
	began := time.Now()
	for t.shortWaits >= streak && time.Since(began) < patience {
		if event, err := sys.Peek(false); err != nil || event.Tracee != 0 {
			return event, err
		}
		sys.Yield()
	}
	event, err := sys.Peek(true)
	if time.Since(began) < 2*patience {
		t.shortWaits = min(t.shortWaits+1, 2*streak)
	} else {
		t.shortWaits = max(t.shortWaits-streak/10, 0)
	}
	return event, err
}

// gather takes every stop that is ready. A death comes last, as it is left to be measured.
func (t *Tracer) gather() {
	for t.turns = 0; ; {
		event, err := sys.Peek(false)
		if err != nil || event.Tracee == 0 {
			return
		}
		t.waiting = append(t.waiting, event)
		if event.Dead {
			return
		}
		event.Collect()
	}
}
