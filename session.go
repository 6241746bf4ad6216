package confine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
)

// Session is one sandbox in which many commands run, also at once. They share its
// files, loopback, HOME and background processes. Its methods are safe for concurrent use.
type Session struct {
	// opening is the command that it was opened with.
	opening Command
	engine  *engine.Session
	end     context.CancelCauseFunc
	// done is closed when no process is left, and result then says why.
	done   chan struct{}
	result Result
}

// Open starts a session with cmd's root, variables, policy and limits, and returns
// once the sandbox has proved itself. If that failed, every [Session.Run] returns the
// failure. The session lasts until [Session.Close], or until ctx is done.
//
// cmd.Args, Stdin and Signals are not used. Stdout and Stderr receive what processes
// write after their command has ended, and OnEvent hears of their denials. Limits.Timeout,
// MaxOutput and MaxTotalOutput are the defaults for each command. The other limits cover the whole session.
func Open(ctx context.Context, cmd Command) *Session {
	return extension{}.Open(ctx, cmd, extension{}.Run)
}

// Open makes the session's sandbox with run.
func (e extension) Open(ctx context.Context, cmd Command, run func(context.Context, Command, engine.Options) Result) *Session {
	inner, opts := engine.NewSession()
	s := &Session{opening: cmd, engine: inner, done: make(chan struct{})}
	ctx, s.end = context.WithCancelCause(orBackground(ctx))
	go func() {
		defer s.end(nil)
		defer close(s.done)
		s.result = e.Announced(cmd, func(cmd Command) Result { return run(ctx, cmd, opts) })
	}()
	select {
	case <-inner.Opened():
	case <-s.done:
	}
	return s
}

// Run runs cmd in the session, as [Run] would in a sandbox of its own. It returns when
// the command's own process has ended: what that left in the background lives on. A
// time-out or a cancellation kills all that this command has started, and nothing else.
//
// cmd.Env is merged over the session's, and an empty Dir is the session's. Of Policy and
// Limits, a command may set PassFDs, Timeout, MaxOutput and MaxTotalOutput. The rest of
// them, Root and Backend must be zero or as they were given to [Open].
func (s *Session) Run(ctx context.Context, cmd Command) Result {
	return extension{}.RunIn(ctx, s, cmd, engine.Options{})
}

func (e extension) RunIn(ctx context.Context, s *Session, cmd Command, opts engine.Options) Result {
	ctx = orBackground(ctx)
	return e.Announced(cmd, func(cmd Command) Result {
		if result, ended := s.endingFor(ctx); ended {
			return result
		}
		if failure := s.adapt(&cmd); failure != nil {
			return resultFrom(engine.Refusal(s.engine.Backend(), failure))
		}
		result := s.engine.Run(ctx, cmd.forEngine(), opts)
		if result.SessionEnded {
			<-s.done // Whoever hears of the end must find the session ended.
			if !result.Started && result.Reason != nil && result.Reason.Code != plan.Canary {
				refusal, _ := s.endingFor(ctx)
				return refusal
			}
		}
		return resultFrom(result)
	})
}

// adapt fills in a command's limits, and refuses what only the session can set.
func (s *Session) adapt(cmd *Command) *plan.Failure {
	own, policy, limits := &s.opening, cmd.Policy, cmd.Limits
	policy.PassFDs = own.Policy.PassFDs
	for _, row := range limit.Rows {
		if row.PerCommand() {
			*row.In(&cmd.Limits), *row.In(&limits) = cmp.Or(*row.In(&limits), *row.In(&own.Limits)), 0
		}
	}
	var fixed string
	switch {
	case cmd.Root != "" && cmd.Root != own.Root:
		fixed = "Root"
	case cmd.Backend != "" && cmd.Backend != own.Backend && cmd.Backend != Backend(s.engine.Backend()):
		fixed = "Backend"
	default:
		fixed = cmp.Or(differentField(policy, own.Policy), differentField(limits, own.Limits))
	}
	if fixed != "" {
		return plan.Fail(plan.Invalid, "%s is the session's, and one command cannot change it", fixed).WithHint("give it to Open")
	}
	return nil
}

// differentField names the first field of a struct that is neither zero nor as in base.
func differentField[T any](given, base T) string {
	a, b := reflect.ValueOf(given), reflect.ValueOf(base)
	for i := range a.NumField() {
		if !a.Field(i).IsZero() && !reflect.DeepEqual(a.Field(i).Interface(), b.Field(i).Interface()) {
			return a.Type().Name() + "." + a.Type().Field(i).Name
		}
	}
	return ""
}

// endingFor is ending for a command whose cancellation may be what ended the session too.
func (s *Session) endingFor(ctx context.Context) (Result, bool) {
	result, ended := s.ending()
	if ended && ctx.Err() != nil && s != nil && s.result.Started {
		result.Reason.Code = ReasonCanceled
	}
	return result, ended
}

// ending returns the result of any command, if the session has ended or never began.
func (s *Session) ending() (result Result, ended bool) {
	if s == nil || s.done == nil {
		return resultFrom(engine.Refusal(engine.BackendDisabled, plan.Fail(plan.Invalid, "the session was not made by Open"))), true
	}
	select {
	case <-s.done:
	default:
		return Result{}, false
	}
	if !s.result.Started {
		return *copyOf(s.result), true
	}
	why := "it was closed"
	if at := slices.IndexFunc(s.result.Denials, Denial.endsRun); at >= 0 {
		why = "it reached the limit " + s.result.Denials[at].Target
	} else if s.result.Reason != nil {
		why = s.result.Reason.Message
	} else if s.result.Signal != nil || *s.result.ExitCode != 0 {
		why = "its first process was killed"
	}
	return resultFrom(engine.Refusal(engine.Backend(s.result.Backend), plan.Fail(plan.Unavailable, "the session has ended: %s", why))), true
}

func (d Denial) endsRun() bool {
	return d.Op == OpLimit && (d.Target == string(plan.MaxMemory) || d.Target == string(plan.MaxCPU))
}

// Allow adds more.AllowHosts and more.AllowPorts to the session's grants at once, also
// for commands that are running. It adds all of them or none. No other grant can be added.
func (s *Session) Allow(more Policy) error {
	if result, ended := s.ending(); ended {
		return errors.New(result.Reason.Message)
	}
	if fixed := differentField(more, Policy{AllowHosts: more.AllowHosts, AllowPorts: more.AllowPorts}); fixed != "" {
		return fmt.Errorf("add a grant: %s is fixed when the session is opened", fixed)
	}
	if failure := s.engine.Allow(more.AllowHosts, more.AllowPorts); failure != nil {
		return errors.New(failure.Message)
	}
	return nil
}

// Close kills every process of the session, and returns when they are dead. An
// error says that confine itself failed, and may have lost sight of them.
func (s *Session) Close() error {
	if s == nil || s.done == nil {
		return nil
	}
	s.end(engine.ErrClosed)
	<-s.done
	if reason := s.result.Reason; s.result.Started && reason != nil && reason.Code == ReasonInternal {
		return errors.New(reason.Message)
	}
	return nil
}

// Inside returns the engine's side of s, the channel that is closed at its end, and the result that it then has.
func (extension) Inside(s *Session) (*engine.Session, <-chan struct{}, *Result) {
	return s.engine, s.done, &s.result
}
