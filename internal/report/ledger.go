package report

import (
	"slices"
	"sync"

	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report/hint"
)

// The bounds of a Ledger. Tolerated denials have room of their own, so that a
// flood of them cannot push out a real one.
const (
	maxReal      = 256
	maxTolerated = 64
	maxRenames   = 1024
	maxAttempts  = 1 << 15
	maxTarget    = 4096
)

// Others is the target that counts the denials which found the list full.
const Others = "(others)"

// Ledger counts denials, in bounded memory. It is safe for concurrent use.
type Ledger struct {
	// Tolerate holds the caller's globs.
	Tolerate []string
	// Expected are attempts that are harmless in this run.
	Expected []Harmless
	// Limits are the run's. They give the hints for the limits that it reaches.
	Limits        plan.Limits
	CommandLimits plan.CommandLimits
	// OnNew, if not nil, gets each denial when it is first recorded, one at a time.
	OnNew func(plan.Denial)

	mu              sync.Mutex
	entries         []plan.Denial
	index           map[ledgerKey]int
	real, tolerated int
	attempts        int
	renames         int
}

type ledgerKey struct {
	op          plan.Op
	target, why string
	tolerated   bool
}

func keyOf(d plan.Denial) ledgerKey { return ledgerKey{d.Op, d.Target, d.Why, d.Tolerated} }

// Add records d, once if its Count is zero. If that is plan.Withdrawn, it removes d.
func (l *Ledger) Add(d plan.Denial) {
	if d.Count == plan.Withdrawn {
		l.withdraw(d)
	} else {
		l.add(d, &l.real, maxReal)
	}
}

// withdraw does not give the denial's room back, so that OnNew stays bounded.
func (l *Ledger) withdraw(d plan.Denial) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = slices.DeleteFunc(l.entries, func(e plan.Denial) bool { return e.Op == d.Op && e.Target == d.Target && e.Why == d.Why })
	clear(l.index)
	for at, e := range l.entries {
		l.index[keyOf(e)] = at
	}
}

// AddAttempt records a connection that the gateway may yet find to be granted.
// Those have room of their own, and must pass through another ledger afterwards.
func (l *Ledger) AddAttempt(d plan.Denial) { l.add(d, &l.attempts, maxAttempts) }

func (l *Ledger) add(d plan.Denial, used *int, room int) {
	d.Count = max(d.Count, 1)
	d.Tolerated = d.Tolerated || tolerates(l.Tolerate, d) ||
		slices.ContainsFunc(l.Expected, func(h Harmless) bool { return h.Op == d.Op && Match(h.Glob, d.Target) })
	if d.Op == plan.OpLimit {
		d.Hint = limitHint(limit.Bounds{Limits: l.Limits, CommandLimits: l.CommandLimits}, plan.Feature(d.Target))
	}
	if len(d.Target) > maxTarget {
		d.Target, d.Hint = d.Target[:maxTarget], ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	isRename := d.Hint == hint.CopyOverlay
	if isRename {
		used, room = &l.renames, maxRenames
	} else if d.Tolerated {
		used, room = &l.tolerated, maxTolerated
	}
	key := keyOf(d)
	if _, known := l.index[key]; !known && *used >= room && d.Op != plan.OpLimit {
		if isRename { // Without its name, the overlay cannot find out whether the command did without.
			d.Tolerated = tolerates(l.Tolerate, d)
		}
		d.Target, d.Hint, d.Why = Others, "", ""
		key = keyOf(d)
	}
	if at, known := l.index[key]; known {
		l.entries[at].Count += d.Count
		return
	}
	if l.index == nil {
		l.index = map[ledgerKey]int{}
	}
	l.index[key] = len(l.entries)
	l.entries = append(l.entries, d)
	*used++
	if l.OnNew != nil {
		l.OnNew(d)
	}
}

// List returns the denials in order of first appearance.
func (l *Ledger) List() []plan.Denial {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// Repeats returns each denial that came again, counted without its first time.
func (l *Ledger) Repeats() []plan.Denial {
	list := slices.DeleteFunc(l.List(), func(d plan.Denial) bool { return d.Count == 1 })
	for i := range list {
		list[i].Count--
	}
	return list
}
