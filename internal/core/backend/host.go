// Package backend decides how a request is confined. Each backend is a pure
// function from a resolved request and a Host to a plan.Plan.
package backend

import (
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// Host is what a backend knows or assumes about the machine. An ability is
// assumed until a run fails for lack of it, before its command has begun.
type Host struct {
	Root bool
	Name string
	// LandlockABI is zero where there is none, and NoLandlock then says why.
	LandlockABI int
	NoLandlock  string
	// Privileges are the ways left to try, the next one first.
	Privileges             []plan.Privilege
	NoTracing, NoBorrowing bool
	// NoListener says that seccomp notifications are refused, or older than Linux 5.19.
	NoListener bool
	// ProcsByNamespace says that RLIMIT_NPROC counts each user namespace apart.
	ProcsByNamespace bool
	// Nonce makes the canary's name unguessable.
	Nonce string
	// List reads a folder, as resolve.List does.
	List func(folder string, limit int) (entries []plan.Entry, whole bool)
}

// Planner is a backend.
type Planner func(*resolve.Request, Host) (*plan.Plan, *plan.Failure)

// Without returns the host as it is once ability is known to be missing, and
// whether that leaves anything new to try.
func (h Host) Without(ability plan.Ability) (Host, bool) {
	switch {
	case ability == plan.Tracing && !h.NoTracing:
		h.NoTracing = true
	case ability == plan.Borrowing && !h.NoBorrowing:
		h.NoBorrowing = true
	case ability == plan.Listening && !h.NoListener:
		h.NoListener = true
	case ability == plan.Isolating && len(h.Privileges) > 1:
		h.Privileges = h.Privileges[1:]
	default:
		return h, false
	}
	return h, true
}

// basePlan holds what every backend takes from the request unchanged.
func basePlan(req *resolve.Request) *plan.Plan {
	view := func(list []resolve.Restriction) (out []plan.Restriction) {
		for _, r := range list {
			out = append(out, plan.Restriction{Path: r.Name, Builtin: r.Builtin, GitConfig: r.IsGitConfig(), Pattern: r.Pattern})
		}
		return out
	}
	return &plan.Plan{
		Command: plan.Command{Args: req.Args, Env: req.Env, Programs: Programs(req.Args, req.Env), Dir: req.Dir, Passed: req.Passed, CommandLimits: req.CommandLimits},
		Sandbox: plan.Sandbox{
			Root: req.Root, Layer: req.Layer, Limits: req.Limits, Network: req.Network, Tolerate: req.Tolerate, Throwaway: req.Throwaway,
			View: plan.View{
				Writable: names(req.Writable), Protected: view(req.Protected), Hidden: view(req.Hidden),
				Sockets: names(req.GrantedSockets), Layered: req.Layer != plan.Layer{},
			},
		},
		Unsupported: slices.Compact(slices.Clone(req.Unsupported)),
	}
}

// Programs lists where the PATH in env says that the program of args may be.
func Programs(args, env []string) (candidates []string) {
	if len(args) == 0 || strings.Contains(args[0], "/") {
		return args[:min(1, len(args))]
	}
	for _, pair := range env {
		if folders, ok := strings.CutPrefix(pair, "PATH="); ok {
			for folder := range strings.SplitSeq(folders, ":") {
				candidates = append(candidates, path.Join(folder, args[0]))
			}
		}
	}
	return candidates
}

func declare(p *plan.Plan, feature plan.Feature) {
	if !slices.Contains(p.Unsupported, feature) {
		p.Unsupported = append(p.Unsupported, feature)
	}
}

func canaryIn(folder string, host Host) string {
	return path.Join(folder, ".confine-canary-"+host.Nonce)
}

// noCanary refuses a run that has nowhere to prove its confinement.
func noCanary() *plan.Failure {
	return plan.Fail(plan.Canary, "place the canary: there is no folder that you can write and the run cannot").
		WithHint("point TMPDIR at a folder outside the root and the grants")
}

func names(paths []resolve.Path) []string {
	out := make([]string, len(paths))
	for i, p := range paths {
		out[i] = p.Name
	}
	return out
}
