package confine

import (
	"cmp"

	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/engine"
)

func (c Command) forEngine() engine.Command {
	p := c.Policy
	bounds, badLimits := limit.ForPlan(&c.Limits)
	cmd := engine.Command{
		Spec: resolve.Spec{
			Args: c.Args, Root: c.Root, Dir: c.Dir,
			Write: p.Write, Read: p.Read, Protect: p.Protect, Hide: p.Hide,
			Sockets: p.AllowSockets, Devices: p.AllowDevices, PolicyFiles: p.PolicyFiles,
			PrivateTmp: p.PrivateTmp, GitWorktree: p.GitWorktree, AllowNetwork: p.AllowNetwork,
			Tolerate: p.Tolerate, Limits: bounds.Limits, CommandLimits: bounds.CommandLimits,
		},
		BadLimits: badLimits,
		Env:       c.Env, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Signals: c.Signals,
		Backend: engine.Backend(c.Backend), ReadScope: string(p.ReadScope), ObserveLevel: string(p.Observe),
		Scratch: p.Scratch, SSHAgent: p.SSHAgent, Strict: p.Strict, HomeFiles: p.HomeFiles,
		Secrets: p.Secrets, AllowHTTP: p.AllowHTTP,
		AllowHosts: p.AllowHosts, AllowPorts: p.AllowPorts, Publish: p.Publish, PassFDs: p.PassFDs,
	}
	cmd.Ask, cmd.OnAsk = p.Ask, c.askForEngine()
	if c.OnEvent != nil {
		cmd.OnStart = func() { c.OnEvent(Event{Type: EventStarted}) }
		cmd.OnDenial = func(d engine.Denial) { c.OnEvent(Event{Type: EventDenial, Denial: new(denialFrom(d))}) }
	}
	return cmd
}

func resultFrom(r engine.Result) Result {
	source := SourceStderr
	if r.Traced {
		source = SourceKernel
	}
	return Result{
		Version: resultVersion, Status: Status(r.Status), Backend: Backend(r.Backend), Reason: reasonFrom(r.Reason),
		Started: r.Started, TimedOut: r.TimedOut, ExitCode: r.ExitCode, Signal: r.Signal,
		Stdout: r.Stdout, Stderr: r.Stderr, Truncated: r.Truncated,
		Denied: r.Denied, DenialSource: source, Denials: convertEach(r.Denials, denialFrom),
		Unsupported: convertEach(r.Unsupported, featureFrom), Usage: usageFrom(r.Usage), Warnings: r.Warnings,
	}
}

func explanationFrom(e engine.Explanation, limits Limits) Explanation {
	limits.MaxStack = cmp.Or(limits.MaxStack, engine.OwnStack())
	limit.FillDefaults(&limits)
	return Explanation{
		Backend: Backend(e.Backend), Rules: convertEach(e.Rules, ruleFrom), Env: list(e.Env), Limits: limits,
		Unsupported: convertEach(e.Unsupported, featureFrom), Warnings: list(e.Warnings), Reason: reasonFrom(e.Reason),
	}
}

func supportFrom(s engine.Support) Support {
	return Support{Backend(s.Backend), s.Available, reasonFrom(s.Reason), convertEach(s.Unsupported, featureFrom)}
}

func reasonFrom(r *engine.Reason) *Reason {
	if r == nil {
		return nil
	}
	return &Reason{ReasonCode(r.Code), r.Message, r.Hint}
}

func denialFrom(d engine.Denial) Denial {
	return Denial{Op(d.Op), d.Target, d.Count, d.Tolerated, d.Hint, d.Why}
}

func usageFrom(u engine.Usage) Usage {
	return Usage{u.Wall.Milliseconds(), u.CPU.Milliseconds(), u.PeakMemory, cmp.Or(MemoryMethod(u.MemoryMethod), MemoryNone)}
}

func ruleFrom(r resolve.Rule) Rule { return Rule{RuleKind(r.Kind), r.Path, r.Given, r.Why} }

func featureFrom(f plan.Feature) Feature { return Feature(f) }

// convertEach never returns nil, so that JSON has a list.
func convertEach[From, To any](items []From, convert func(From) To) []To {
	out := make([]To, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}
