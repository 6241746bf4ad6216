package engine

import (
	"cmp"
	"context"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/scratch"
)

// Explanation is what Run would do with a command.
type Explanation struct {
	Backend     Backend
	Rules       []resolve.Rule
	Env         []string
	Unsupported []plan.Feature
	Warnings    []string
	Reason      *Reason
}

// Explain resolves and plans cmd as Run would, and does not start it.
func Explain(ctx context.Context, cmd Command, opts Options) Explanation {
	e := Explanation{Backend: cmd.Backend}
	final, noBackend := checkBackend(cmd.Backend)
	if noBackend != nil {
		e.Backend = final.Backend
	} else if cmd.Backend == "" {
		e.Backend, noBackend = thisHost.detect(ctx, opts.Handicap)
	}
	req, failure := resolveCommand(&cmd, opts)
	e.Reason = reasonFor(cmp.Or(noBackend, failure))
	if failure != nil {
		return e
	}
	if cmd.inspection != nil {
		parent, _ := req.ThrowawayParent(opts.ScratchParent) // Run says so if there is none.
		noBackend = cmp.Or(noBackend, explainProxy(&cmd, req, parent+"/"+scratch.Prefix+"*"))
		e.Reason = reasonFor(noBackend)
	}
	home := req.Root
	if cmd.Scratch {
		parent, _ := req.ThrowawayParent(opts.ScratchParent) // Run says so if there is none.
		home = parent + "/" + scratch.Prefix + "*"
		req.AddThrowaway(home, whyScratch)
	}
	e.Warnings = req.Warnings
	e.Env = environment(req.Root, home, cmd.Env)
	e.Rules = req.Rules
	if noBackend == nil {
		p, failure := planFor(e.Backend, req, thisHost.host(e.Backend, opts.Handicap), cmd.Strict)
		e.Reason = reasonFor(failure)
		if p != nil {
			e.Unsupported = p.Unsupported
		}
	}
	return e
}
