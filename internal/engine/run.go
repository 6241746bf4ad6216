package engine

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/confine/confine/internal/core/backend"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/scratch"
	"github.com/confine/confine/internal/core/supervise"
	"github.com/confine/confine/internal/doctor"
	"github.com/confine/confine/internal/tree"
)

// Run runs cmd confined, or not at all.
func Run(ctx context.Context, cmd Command, opts Options) Result {
	return thisHost.run(ctx, cmd, opts)
}

// run is one call of Run. It may try several plans, of which at most one starts the command.
type run struct {
	cmd  Command
	opts Options
	// req is nil if failure says why the request is bad.
	req     *resolve.Request
	watch   fileWatch
	failure *plan.Failure
	folders []*scratch.Folder
	// claims keep sessions from starting where the run can write.
	claims []*os.File
	proxy  proxy
	// in is the session of which this is one command, or nil.
	in *Session
	// supervising is true while a command may be running.
	supervising bool
}

func (s *selector) run(ctx context.Context, cmd Command, opts Options) (result Result) {
	r := &run{cmd: cmd, opts: opts}
	defer func() {
		if value := recover(); value != nil {
			result = Refusal(BackendDisabled, plan.Fail(plan.Internal, "panic: %v", value))
			result.Started = r.supervising
		}
		result.Warnings = append(result.Warnings, r.cleanUp()...)
	}()
	if final, failure := checkBackend(cmd.Backend); failure != nil {
		return final
	}
	r.failure = r.prepare(ctx)
	if cmd.Backend != "" {
		return s.attempt(ctx, r, cmd.Backend, supervise.DefaultSetupTime).Result
	}
	return s.choose(ctx, r)
}

// checkBackend returns the result of forcing a backend that starts nothing.
func checkBackend(forced Backend) (Result, *plan.Failure) {
	switch forced {
	case "", BackendNamespace, BackendLandlock, BackendUserspace:
		return Result{}, nil
	case BackendDisabled:
		failure := plan.Fail(plan.Unavailable, "the disabled backend was asked for, and it runs nothing")
		return disabled(failure), failure
	default:
		failure := plan.Fail(plan.Invalid, "unknown backend %q", forced).WithHint("use namespace, landlock, userspace or disabled")
		return Refusal(BackendDisabled, failure), failure
	}
}

func (r *run) prepare(ctx context.Context) (failure *plan.Failure) {
	if r.opts.Session != nil {
		failure = checkSession(&r.cmd)
	} else {
		failure = checkProgram(r.cmd.Args)
	}
	if failure != nil {
		return failure
	}
	r.req, failure = resolveCommand(&r.cmd, r.opts)
	if failure == nil {
		r.proxy, failure = openProxy(ctx, &r.cmd, r.req, r.throwaway)
	}
	if failure != nil {
		return failure
	}
	home, env := r.req.Root, r.cmd.Env
	if r.cmd.Scratch {
		var err error
		home, err = r.throwaway(whyScratch)
		if err == nil && len(r.cmd.HomeFiles) > 0 {
			env, err = tree.FillHome(home, r.cmd.HomeFiles, env)
		}
		if err != nil {
			return plan.Fail(plan.Setup, "make the scratch folder: %v", err).WithHint("point TMPDIR at a folder outside the root")
		}
	}
	r.req.Env = environment(r.req.Root, home, env)
	r.watch = watchFiles(r.req)
	return nil
}

const whyScratch = "HOME and TMPDIR, removed after the run"

func (r *run) throwaway(why string) (string, error) {
	parent, found := r.req.ThrowawayParent(r.opts.ScratchParent)
	if !found {
		return "", fmt.Errorf("no temporary folder outside %q is writable", r.req.Root)
	}
	folder, err := scratch.Make(parent, r.req.Root+why)
	if err != nil {
		return "", err
	}
	r.folders = append(r.folders, folder)
	r.req.AddThrowaway(folder.Path, why)
	return folder.Path, nil
}

func (r *run) cleanUp() (warnings []string) {
	warnings = r.proxy.close()
	for _, claim := range r.claims {
		claim.Close()
	}
	for _, folder := range r.folders {
		if err := folder.Remove(); err != nil {
			warnings = append(warnings, fmt.Sprintf("remove the scratch folder: %v", err))
		}
	}
	return warnings
}

// outcome is the result of trying one backend, and what it shows about the host.
type outcome struct {
	Result
	// unable says that the host, whatever the request, cannot run this backend.
	unable  bool
	stalled bool
	// transient says that a cause which may pass had a part in the result.
	transient bool
}

// attempt runs r on one backend. A plan that fails for lack of an ability, before
// the command has begun, is followed by one that does without it.
func (s *selector) attempt(ctx context.Context, r *run, name Backend, setupTime time.Duration) outcome {
	if r.failure != nil {
		return outcome{Result: Refusal(name, r.failure), transient: r.failure.Transient}
	}
	if failure := r.keepSessionsApart(name); failure != nil {
		return outcome{Result: Refusal(name, failure)}
	}
	if name == BackendLandlock && r.req.SharedMemory == "" {
		r.req.SharedMemory, _ = r.throwaway("stands in for /dev/shm") // Without it, only shared memory fails.
	}
	host, transient := s.host(name, r.opts.Handicap), false
	for {
		p, failure := planFor(name, r.req, host, r.cmd.Strict)
		if ctx.Err() != nil {
			failure = canceled(ctx)
		}
		if failure != nil {
			out := outcome{Result: Refusal(name, failure), unable: failure.Lacks != 0, transient: transient || failure.Transient}
			if p != nil {
				out.Unsupported = p.Unsupported
			}
			return out
		}
		result, report := r.execute(ctx, name, p, setupTime)
		transient = transient || report.Failure != nil && report.Failure.Transient
		if report.Started || report.Failure == nil || report.Failure.Lacks == 0 || p.FailStep != 0 {
			if report.Started && !transient {
				s.learn(name, r.opts.Handicap, host)
			}
			return outcome{Result: result, stalled: report.Stalled, transient: transient}
		}
		var more bool
		host, more = host.Without(report.Failure.Lacks)
		if !more {
			result.Reason.Hint = seeDoctor
			return outcome{Result: result, unable: true, transient: transient}
		}
	}
}

// planFor returns a plan with its failure if strictness is what refuses it.
func planFor(name Backend, req *resolve.Request, host backend.Host, strict bool) (*plan.Plan, *plan.Failure) {
	if !slices.Contains(candidates(), name) {
		return nil, plan.Fail(plan.Unavailable, "the %s backend does not exist on %s", name, system)
	}
	p, failure := planners[name](req, host)
	if failure != nil && failure.NeedsNamespaces {
		failure.Hint = doctor.StepToNamespaces(doctor.Gather())
	}
	if failure == nil && !stackFits(p.Limits.Stack) {
		p.Unsupported = append(p.Unsupported, plan.MaxStack)
	}
	if failure == nil && strict && len(p.Unsupported) > 0 {
		failure = plan.Fail(plan.Unavailable, "refused by --strict: not enforceable here: %s", joinFeatures(p.Unsupported)).
			WithHint(`lift what is named, or see "confine doctor"`)
	}
	return p, failure
}

func (r *run) execute(ctx context.Context, name Backend, p *plan.Plan, setupTime time.Duration) (Result, supervise.Report) {
	p.FailStep = r.opts.Handicap.FailStep
	ledger := newLedger(p)
	ledger.Expected = sshAttempts(&r.cmd, r.req)
	job := &supervise.Job{
		Plan: p, Stdin: r.cmd.Stdin, Stdout: r.cmd.Stdout, Stderr: r.cmd.Stderr, Signals: r.cmd.Signals,
		Terminal: r.opts.Terminal, Stopped: r.opts.Stopped, Meanwhile: r.opts.Meanwhile, SetupTime: setupTime, Denied: ledger.Add,
		Starting: r.cmd.OnStart, Gate: r.opts.Gate, Inspector: r.proxy.inspector(), Asker: r.cmd.asker(),
	}
	if r.cmd.OnDenial != nil {
		never := neverOffered(p)
		ledger.OnNew = func(d plan.Denial) { r.cmd.OnDenial(withAdvice(never, d)) }
	}
	stdout, stderr, guesses := &capture{limit: p.Output}, &capture{limit: p.Output}, &errorText{ledger: ledger}
	if job.Stdout == nil {
		job.Stdout = stdout
	}
	if job.Stderr == nil {
		job.Stderr = stderr
	}
	if !p.Guards.Trace {
		job.ErrorText = guesses
	}
	if s := r.opts.Session; s != nil {
		s.host(r, name, job)
		defer s.background.close()
	} else if r.in != nil {
		job.In, job.Leftover = &r.in.core, r.in.background.adopt
	}
	r.supervising = true
	report := supervise.Run(ctx, job)
	r.supervising = report.Started

	guesses.flush()
	result := verdict(name, p, report, ledger.List())
	result.Warnings = slices.Clone(r.req.Warnings)
	if report.Started {
		var cut [2]bool
		result.Stdout, cut[0] = stdout.take()
		result.Stderr, cut[1] = stderr.take()
		result.Truncated = cut[0] || cut[1] || report.OutputCut
		result.Warnings = append(result.Warnings, r.changedFiles()...)
		result.Warnings = append(result.Warnings, stragglerWarnings(report.Stragglers)...)
	}
	return result, report
}
