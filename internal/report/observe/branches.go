//go:build linux && (amd64 || arm64)

package observe

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/confine/confine/internal/core/linux/broker"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report"
)

// branches holds the reporters of a session: one for each command that is running,
// and the session's own, for what earlier commands have left in the background.
type branches struct {
	background *reporter
	// own is for confine's processes, whose canaries are meant to be refused.
	own broker.Reporter

	mu      sync.RWMutex
	running map[sys.Family]*reporter
}

func newBranches(background *reporter) *branches {
	b := &branches{background: background, running: map[sys.Family]*reporter{}}
	b.own = unwatched{background.sibling(0, func(plan.Denial) {})}
	return b
}

// unwatched is a reporter that nobody hears.
type unwatched struct{ *reporter }

func (unwatched) Harmless(*ptrace.Thread, *seccomp.PathCall) bool { return true }

func (unwatched) Answered(_ *ptrace.Thread, _ *seccomp.Rule, errno syscall.Errno) syscall.Errno {
	return errno
}

// sibling shares all with r but what it has reported.
func (r *reporter) sibling(family sys.Family, denied func(plan.Denial)) *reporter {
	return &reporter{
		plan: r.plan, born: r.born, index: r.index, look: r.look, branches: r.branches, family: family,
		ledger: report.Ledger{Tolerate: r.plan.Tolerate, OnNew: denied},
	}
}

// Of returns the reporter of a thread's command.
func (r *reporter) Of(thread sys.Tracee) broker.Reporter {
	b := r.branches
	if b == nil {
		return r
	}
	family, alive := sys.FamilyOf(int(thread))
	if alive && family == 0 {
		return b.own
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	return cmp.Or(b.running[family], b.background)
}

// Branch starts a command's reporter, which knows the ports that the session has taken.
func (r *reporter) Branch(family sys.Family, denied func(plan.Denial)) broker.Reporter {
	branch := r.sibling(family, denied)
	r.branches.mu.Lock()
	defer r.branches.mu.Unlock()
	r.ports.mu.Lock()
	defer r.ports.mu.Unlock()
	branch.ports.own = maps.Clone(r.ports.own)
	r.branches.running[family] = branch
	return branch
}

func (b *branches) remove(family sys.Family) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.running, family)
}

// all returns every reporter of r's sandbox.
func (r *reporter) all() []*reporter {
	b := r.branches
	if b == nil {
		return []*reporter{r}
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.AppendSeq([]*reporter{b.background}, maps.Values(b.running))
}
