package plan

import (
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The bounds of a Ledger. Tolerated denials have room of their own, so that a
// flood of them cannot push out a real one.
const (
	maxReal      = 256
	maxTolerated = 64
	maxAttempts  = 1 << 15
	maxTarget    = 4096
)

// Targets that stand for something other than one path or address.
const (
	// Others counts the denials that found the list full.
	Others = "(others)"
	// Unknown is a target that could not be read.
	Unknown = "(unknown)"
)

// Ledger counts denials, in bounded memory. It is safe for concurrent use.
type Ledger struct {
	// Tolerate holds the caller's globs.
	Tolerate []string

	mu              sync.Mutex
	entries         []Denial
	index           map[ledgerKey]int
	real, tolerated int
	attempts        int
}

type ledgerKey struct {
	op        Op
	target    string
	tolerated bool
}

// Add records d, once if its Count is zero.
func (l *Ledger) Add(d Denial) { l.add(d, &l.real, maxReal) }

// AddAttempt records a connection that the gateway may yet find to be granted.
// Those have room of their own, and must pass through another ledger afterwards.
func (l *Ledger) AddAttempt(d Denial) { l.add(d, &l.attempts, maxAttempts) }

func (l *Ledger) add(d Denial, used *int, room int) {
	d.Count = max(d.Count, 1)
	d.Tolerated = d.Tolerated || tolerates(l.Tolerate, d)
	if len(d.Target) > maxTarget {
		d.Target, d.Hint = d.Target[:maxTarget], ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if d.Tolerated {
		used, room = &l.tolerated, maxTolerated
	}
	key := ledgerKey{d.Op, d.Target, d.Tolerated}
	if _, known := l.index[key]; !known && *used >= room && d.Op != OpLimit {
		d.Target, d.Hint, key.target = Others, "", Others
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
}

// List returns the denials in order of first appearance.
func (l *Ledger) List() []Denial {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

// LimitHit is the denial for a limit that a run reached. Its hint doubles the limit.
func (l Limits) LimitHit(name Feature) Denial {
	var hint string
	switch name {
	case MaxProcs:
		hint = "--max-procs " + strconv.FormatUint(2*uint64(l.Procs), 10)
	case MaxOpenFiles:
		hint = "--max-open-files " + strconv.FormatUint(2*uint64(l.OpenFiles), 10)
	case MaxCPU:
		hint = "--max-cpu " + (2 * l.CPU).String()
	case MaxMemory:
		hint = "--max-memory " + twice(l.Memory)
	case TmpfsSize:
		hint = "--max-memory " + twice(l.TmpfsSize())
	case MaxFileSize:
		hint = "--max-file-size " + twice(l.FileSize)
	case MaxAddressSpace:
		hint = "--max-address-space " + twice(l.AddressSpace)
	}
	return Denial{Op: OpLimit, Target: string(name), Count: 1, Hint: hint}
}

// TmpfsSize is the size of each of the run's private file systems.
func (l Limits) TmpfsSize() int64 {
	if l.Memory > 0 {
		return l.Memory
	}
	return 1 << 30
}

func twice(bytes int64) string {
	n, unit := 2*uint64(bytes), ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n%1024 != 0 {
			break
		}
		n, unit = n/1024, next
	}
	return strconv.FormatUint(n, 10) + unit
}

// Flag writes a hint that is safe to paste into a shell.
func Flag(name, value string) string {
	plain := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("/._-+:@,=", r)
	}
	if strings.TrimFunc(value, plain) != "" {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return name + " " + value
}
