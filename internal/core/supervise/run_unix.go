//go:build unix

package supervise

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

// control is what the portable side offers the code that runs a tree.
type control struct {
	*Job
	// files are the command's standard streams. A nil one is /dev/null.
	files [3]*os.File
	// passed are its ends of the plan's other descriptors.
	passed []*os.File
	// end is done when the tree must be killed.
	end context.Context
	// begin must be called just before the command starts.
	begin func()
}

func (c *control) meanwhile() {
	if c.Meanwhile != nil {
		c.Meanwhile()
	}
}

var (
	errTimedOut  = errors.New("timed out")
	errSlowSetup = errors.New("set-up took too long")
)

// Run runs job to its end. When it returns, no process of the run is left.
func Run(ctx context.Context, job *Job) Report {
	end, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	streams, err := openStreams(job, stop)
	if err != nil {
		return Report{Outcome: plan.Outcome{Failure: plan.Fail(plan.Setup, "open the standard streams: %v", err)}}
	}
	deadline := time.AfterFunc(job.SetupTime, func() { stop(errSlowSetup) })
	defer func() { deadline.Stop() }()
	var began time.Time
	begin := func() {
		deadline.Stop()
		began = time.Now()
		if job.Plan.Timeout != 0 {
			deadline = time.AfterFunc(job.Plan.Timeout, func() { stop(errTimedOut) })
		}
		streams.start()
		if job.Starting != nil {
			job.Starting()
		}
	}

	report := Report{Outcome: execute(&control{job, streams.files, streams.passed, end, begin})}
	if report.Started {
		report.Wall = time.Since(began)
	}
	delivered := streams.finish(end)
	ranItsCourse := report.Started && report.Exited && delivered
	if report.OutputCut = streams.total.passed(); report.OutputCut {
		job.Denied(plan.LimitHit(plan.MaxTotalOutput))
	}
	var failure streamFailure
	switch cause := context.Cause(end); {
	case errors.As(cause, &failure):
		report.Failure = plan.Fail(plan.Internal, "%v", cause)
	case cause == nil, ranItsCourse, errors.Is(cause, errTooMuchOutput), report.Failure != nil && report.Failure.Code == plan.Canary:
	case errors.Is(cause, ErrClosed) && report.Started:
		report.Exited, report.Code, report.Signal = report.Failure == nil, 0, 0
	case errors.Is(cause, errSlowSetup):
		report.Failure, report.Stalled = plan.Fail(plan.Setup, "set up the sandbox: not done after %v", job.SetupTime), true
	case !errors.Is(cause, errTimedOut):
		report.Failure = plan.Fail(plan.Canceled, "the run was canceled: %v", cause)
	default:
		report.TimedOut = true
	}
	if !report.Started {
		report.Exited, report.Signal = false, 0
		if report.Failure == nil && !report.TimedOut {
			report.Failure = plan.Fail(plan.Setup, "the command's process was killed during set-up")
		}
	}
	return report
}
