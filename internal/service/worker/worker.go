// Package worker takes jobs from the queue for as long as its sandbox works.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/job"
	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/service/target"
)

const (
	// MaxAttempts is how often a job is started before it gets an error for a result.
	MaxAttempts = 5
	probeEvery  = 5 * time.Second
	// probeHealthy is the number of probeEvery between probes of a working sandbox.
	probeHealthy = 6
	idlePause    = 250 * time.Millisecond
)

// Config is what a worker needs.
type Config struct {
	Queue   *queue.Queue
	Runner  *job.Runner
	Targets *target.Cache
	// Jobs is how many run at once.
	Jobs int
	// CheckPorts reports a ceiling under which jobs could reach the service.
	CheckPorts func(context.Context) error
	Log        *slog.Logger
	Metrics    prometheus.Registerer
}

// Health is the outcome of the last probe.
type Health struct {
	Backend confine.Backend
	// Problem is nil if the worker takes jobs.
	Problem error
}

// Worker runs queued jobs.
type Worker struct {
	Config
	health  atomic.Pointer[Health]
	retries prometheus.Counter
}

// New probes the sandbox. It fails only if the operator's flags are at fault.
func New(ctx context.Context, cfg Config) (*Worker, error) {
	if err := cfg.CheckPorts(ctx); err != nil {
		return nil, err
	}
	w := &Worker{Config: cfg, retries: promauto.With(cfg.Metrics).NewCounter(prometheus.CounterOpts{
		Name: "confined_job_retries_total", Help: "Jobs that this worker took after an earlier attempt.",
	})}
	backend, err := w.probeHost(ctx)
	if errors.Is(err, job.ErrCeiling) {
		return nil, err
	}
	w.report(Health{backend, err})
	promauto.With(cfg.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "confined_sandbox_up", Help: "1 if this worker's sandbox works, so that it takes jobs.",
	}, func() float64 {
		if w.Health().Problem != nil {
			return 0
		}
		return 1
	})
	return w, nil
}

// Health returns the outcome of the last probe.
func (w *Worker) Health() Health { return *w.health.Load() }

func (w *Worker) report(now Health) {
	before := w.health.Swap(&now)
	if now.Problem != nil && (before == nil || before.Problem == nil) {
		w.Log.Error("taking no jobs", "error", now.Problem)
	} else if now.Problem == nil && (before == nil || before.Problem != nil) {
		w.Log.Info("taking jobs", "backend", now.Backend, "jobs", w.Jobs)
	}
}

// probe reports whether the worker may take jobs.
func (w *Worker) probe(ctx context.Context) bool {
	backend, err := w.probeHost(ctx)
	if err == nil {
		err = w.CheckPorts(ctx)
	}
	if ctx.Err() == nil {
		w.report(Health{backend, err})
	}
	return err == nil
}

// Run takes jobs until stop ends, and returns when those it holds are done.
// Once abort ends, they are cancelled and handed back.
func (w *Worker) Run(stop, abort context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { w.watchRoom(stop) })
	for range w.Jobs {
		loops.Go(func() {
			for stop.Err() == nil {
				if w.Health().Problem != nil || !w.step(stop, abort) {
					queue.Pause(stop, idlePause)
				}
			}
		})
	}
	for tick := 1; queue.Pause(stop, probeEvery); tick++ {
		if w.Health().Problem != nil || tick%probeHealthy == 0 {
			w.probe(stop)
		}
	}
	loops.Wait()
	w.Targets.Close()
}

// step handles at most one job, and reports false if the queue did not answer.
func (w *Worker) step(stop, ctx context.Context) bool {
	claim, err := w.Queue.Take(ctx)
	if claim == nil {
		return err == nil // The connection logs its own loss.
	}
	if stop.Err() != nil {
		claim.Release()
		return true
	}
	log := w.Log.With("job", claim.ID, "attempt", claim.Attempt)
	if claim.Attempt > 1 {
		w.retries.Inc()
	}
	j, outcome, err := unlessCanceled(ctx, claim, w.attempt)
	if ctx.Err() != nil || err != nil && claim.Attempt < MaxAttempts {
		log.Warn("job handed back", "error", errors.Join(err, ctx.Err()))
		claim.Release()
		return true
	}
	if err != nil {
		log.Error("job given up", "error", err)
		outcome = job.Outcome{JSON: j.Failure(fmt.Errorf("given up after %d attempts: %w", MaxAttempts, err)), Verdict: "given up"}
	}
	if first, err := claim.Finish(ctx, outcome.JSON); err != nil {
		log.Warn("job handed back", "error", err)
	} else {
		log.Info("job done", "outcome", outcome.Verdict, "stored", first)
	}
	return true
}

// attempt returns an error if another attempt, or another worker, may do better.
func (w *Worker) attempt(ctx context.Context, claim *queue.Claim) (j job.Job, outcome job.Outcome, err error) {
	body, err := claim.Body(ctx)
	if err == nil {
		j, err = job.Decode(body)
	}
	if err != nil {
		return j, outcome, err
	}
	if claim.Attempt > MaxAttempts {
		return j, outcome, errors.New("each worker that took the job stopped before it had a result")
	}
	// A server may have joined, on a granted port, since the last probe.
	if err := w.CheckPorts(ctx); err != nil {
		w.probe(ctx)
		return j, outcome, err
	}
	run := func(dir string) { outcome = w.Runner.Do(ctx, j, dir) }
	if j.Target == "" {
		run("")
	} else if err := w.Targets.Use(ctx, j.Target, run); err != nil {
		return j, outcome, err
	}
	if outcome.Suspect && !w.probe(ctx) {
		return j, outcome, errors.Join(errors.New("the worker's sandbox failed"), w.Health().Problem)
	}
	return j, outcome, nil
}
