package worker

import (
	"context"
	"errors"

	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/queue"
)

// unlessCanceled calls run, and ends its context if the job is canceled. It
// does not call run for a job that is canceled already.
func unlessCanceled(ctx context.Context, claim *queue.Claim, run func(context.Context, *queue.Claim) (job.Job, job.Outcome, error)) (job.Job, job.Outcome, error) {
	watched, stop, err := claim.Watch(ctx)
	if err != nil {
		return job.Job{}, job.Outcome{}, err
	}
	defer stop()
	canceled := func() bool { return errors.Is(context.Cause(watched), queue.ErrCanceled) }
	var j job.Job
	started := claim.Attempt > 1
	if canceled() {
		// The body only gives the answer its shape. If it is gone, the job has its result.
		if body, err := claim.Body(ctx); err == nil {
			j, _ = job.Decode(body)
		}
	} else {
		var outcome job.Outcome
		j, outcome, err = run(watched, claim)
		if !canceled() {
			return j, outcome, err
		}
		started = true
	}
	// This is stored only if whoever canceled the job did not get that far.
	return j, job.Outcome{JSON: j.Canceled(started), Verdict: "canceled"}, nil
}
