package engine

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/scratch"
	"github.com/confine/confine/internal/core/supervise"
)

func probeTimeout() time.Duration {
	if ms, err := strconv.ParseInt(os.Getenv("CONFINE_PROBE_TIMEOUT_MS"), 10, 32); err == nil && ms > 0 {
		return time.Duration(ms) * time.Millisecond
	}
	return 4 * time.Second
}

// finding is what a probe found.
type finding struct {
	Support
	// lasting says that the host refuses the backend, and will do so again.
	lasting bool
}

// boundedProbe counts a probe that hangs or panics as a no, for this once.
func (s *selector) boundedProbe(ctx context.Context, name Backend, handicap plan.Handicap) finding {
	no := func(failure *plan.Failure) finding {
		return finding{Support: Support{Backend: name, Reason: reasonFor(failure)}}
	}
	if ctx.Err() != nil {
		return no(canceled(ctx))
	}
	limit := probeTimeout()
	handicap.FailStep = 0
	bounded, stop := context.WithTimeout(ctx, limit)
	defer stop()
	answer := make(chan finding, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				answer <- no(plan.Fail(plan.Internal, "the probe panicked: %v", value))
			}
		}()
		answer <- s.probe(bounded, name, handicap)
	}()
	select {
	case found := <-answer:
		if found.Available || bounded.Err() == nil {
			return found
		}
	case <-bounded.Done():
		select {
		case <-answer: // It has cleaned up.
		case <-time.After(250 * time.Millisecond):
		}
	}
	if ctx.Err() != nil {
		return no(canceled(ctx))
	}
	return no(plan.Fail(plan.Unavailable, "the probe did not finish in %v", limit).WithHint("on a slow host, raise CONFINE_PROBE_TIMEOUT_MS"))
}

// runProbe runs "exit 0" through the backend's real path.
func (s *selector) runProbe(ctx context.Context, name Backend, handicap plan.Handicap) finding {
	support := Support{Backend: name}
	root, err := probeRoot()
	if err != nil {
		support.Reason = reasonFor(plan.Fail(plan.Setup, "make a root for the probe: %v", err).WithHint("point TMPDIR at a writable folder"))
		return finding{Support: support}
	}
	defer func() { _ = root.Remove() }() // A later sweep takes what is left.
	cmd := Command{Backend: name}
	cmd.Args, cmd.Root = []string{"/bin/sh", "-c", "exit 0"}, root.Path
	defaults := limit.Defaults() // So it reports those that the host cannot enforce.
	cmd.Limits, cmd.CommandLimits = defaults.Limits, defaults.CommandLimits
	r := &run{cmd: cmd, opts: Options{Handicap: handicap}}
	defer r.cleanUp()
	r.failure = r.prepare(ctx)
	result := s.attempt(ctx, r, name, supervise.DefaultSetupTime)
	support.Available, support.Reason, support.Unsupported = result.ExitCode != nil && *result.ExitCode == 0, result.Reason, result.Unsupported
	if support.Reason != nil {
		support.Available = false
	} else if !support.Available {
		support.Reason = &Reason{Code: plan.Unavailable, Message: fmt.Sprintf(`"exit 0" ended as %s: %.200s`, result.Status, result.Stderr), Hint: seeDoctor}
	}
	refused := result.Reason != nil && result.Reason.Code == plan.Unavailable
	return finding{Support: support, lasting: refused && !result.transient}
}

func probeRoot() (*scratch.Folder, error) {
	parent, found := (&resolve.Request{Spec: resolve.Spec{Root: os.DevNull}}).ThrowawayParent("")
	if !found {
		return nil, os.ErrPermission
	}
	return scratch.Make(parent, "a probe")
}
