package engine

import (
	"cmp"
	"context"
	"os"
	"path"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/confine/confine/internal/core/backend"
	"github.com/confine/confine/internal/core/environ"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/supervise"
)

// Session is a sandbox that serves many commands. A run that has it in its
// Options is that sandbox, and its methods are for the time after Opened.
type Session struct {
	opened     chan struct{}
	core       supervise.Session
	gate       supervise.Gate
	background background
	watch      atomic.Pointer[fileWatch]

	// These belong to the run that is the sandbox.
	sandbox *run
	backend Backend
	plan    *plan.Plan
}

// ErrClosed, as the cause of its run's cancellation, ends a session without a failure.
var ErrClosed = supervise.ErrClosed

// NewSession returns a session, and the options for the run that is to be its sandbox.
func NewSession() (*Session, Options) {
	s := &Session{opened: make(chan struct{})}
	s.core.Opened = func() { close(s.opened) }
	return s, Options{Session: s, Gate: &s.gate}
}

// Opened is closed once the sandbox has proved itself. If that fails, its run returns instead.
func (s *Session) Opened() <-chan struct{} { return s.opened }

// Backend is the one that confines the session.
func (s *Session) Backend() Backend { return s.backend }

func checkSession(cmd *Command) *plan.Failure {
	cmd.Args = nil
	switch {
	case runtime.GOOS != "linux":
		return plan.Fail(plan.Unavailable, "open a session: only the Linux backends have sessions")
	case len(cmd.PassFDs) > 0:
		return plan.Fail(plan.Invalid, "open a session: --pass-fd is for one command, not for the session")
	}
	return nil
}

// host makes job the session's sandbox. Of several attempts, only the last can open.
func (s *Session) host(r *run, name Backend, job *supervise.Job) {
	s.sandbox, s.backend, s.plan = r, name, job.Plan
	s.watch.Store(&r.watch)
	s.background.start(r.cmd.Stdout, r.cmd.Stderr)
	endless := *job.Plan
	endless.CommandLimits = plan.CommandLimits{}
	job.Plan, job.Opens = &endless, &s.core
}

// Run runs one command. Of cmd it reads the program, folder, variables, streams,
// descriptors, signals, listeners and CommandLimits.
func (s *Session) Run(ctx context.Context, cmd Command, opts Options) (result Result) {
	r := &run{cmd: cmd, opts: Options{Terminal: opts.Terminal, Stopped: opts.Stopped}, req: s.sandbox.req, watch: *s.watch.Load(), in: s}
	r.cmd.Root, r.cmd.SSHAgent = s.plan.Root, s.sandbox.cmd.SSHAgent
	defer func() {
		if value := recover(); value != nil {
			result = Refusal(s.backend, plan.Fail(plan.Internal, "panic: %v", value))
			result.Started = r.supervising
		}
	}()
	failure := cmp.Or(checkProgram(cmd.Args), checkTexts(&r.cmd), cmd.BadLimits, checkDescriptors(cmd.PassFDs), s.keepSecrets(&r.cmd))
	if ctx.Err() != nil {
		failure = canceled(ctx)
	}
	if failure != nil {
		return Refusal(s.backend, failure)
	}
	result, _ = r.execute(ctx, s.backend, s.planFor(&r.cmd), supervise.DefaultSetupTime)
	result.Warnings = append(result.Warnings, missingDescriptors(&cmd)...)
	return result
}

// keepSecrets keeps a command from bringing in the value of one of the session's secrets.
// It follows checkTexts, as masking would mend a bad pair.
func (s *Session) keepSecrets(cmd *Command) *plan.Failure {
	policy := s.sandbox.cmd.inspection
	if policy == nil {
		return nil
	}
	cmd.Env = policy.MaskEnv(cmd.Env)
	if name := policy.FoundIn(cmd.Args); name != "" {
		return secretInArguments(name)
	}
	return nil
}

// planFor returns the sandbox's plan, with cmd in place of its command.
func (s *Session) planFor(cmd *Command) *plan.Plan {
	p := *s.plan
	p.Args, p.CommandLimits = cmd.Args, cmd.CommandLimits
	p.Env = environ.Build(p.Root, "", slices.Concat(p.Env, cmd.Env))
	p.Programs = backend.Programs(p.Args, p.Env)
	p.Passed = slices.Compact(slices.Sorted(slices.Values(cmd.PassFDs)))
	if path.IsAbs(cmd.Dir) {
		p.Dir = cmd.Dir
	} else if cmd.Dir != "" {
		p.Dir = p.Root + "/" + cmd.Dir
	}
	if !p.Guards.Trace && p.Timeout != 0 {
		// A process that forks and exits without pause can outrun the search for it, until the session ends.
		p.Unsupported = append(slices.Clone(p.Unsupported), plan.TreeKill)
	}
	return &p
}

// Allow adds hosts and ports of the host's loopback to the session's grants: all of them, or none.
func (s *Session) Allow(hosts []string, ports []int) *plan.Failure {
	return Allow(&s.sandbox.cmd, &s.gate, hosts, ports)
}

// NewTerminal makes a terminal for a command.
func (s *Session) NewTerminal() (master, slave *os.File, err error) { return s.core.NewTerminal() }

// Adopt takes the terminal of a command that has ended, for what that left in the background.
func (s *Session) Adopt(master *os.File) { s.background.adopt(master, 1) }
