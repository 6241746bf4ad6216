package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/prover"
	"github.com/confine/confine/internal/service/workdir"
	"github.com/confine/confine/proof"
)

// Runner runs each job in a fresh root, under one ceiling.
type Runner struct {
	ceiling confine.Command
	dir     *workdir.Dir
	log     *slog.Logger
	seconds *prometheus.HistogramVec
}

// NewRunner refuses a ceiling that would expose dir or its secrets.
func NewRunner(ceiling confine.Command, dir *workdir.Dir, log *slog.Logger, metrics prometheus.Registerer) (*Runner, error) {
	if err := checkCeiling(ceiling.Policy, dir.Private()); err != nil {
		return nil, err
	}
	ceiling.Policy.GitWorktree = false // The request writes the root's .git file.
	return &Runner{ceiling: ceiling, dir: dir, log: log, seconds: promauto.With(metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name: "confined_job_seconds", Help: "Time that this process spent on each job, by its status or tier.",
		Buckets: prometheus.ExponentialBuckets(0.005, 4, 9),
	}, []string{"outcome"})}, nil
}

// Outcome is what became of a job.
type Outcome struct {
	// JSON is a confine.Result, the results of a batch, or the answered finding.
	JSON json.RawMessage
	// Verdict is the result's status, "batch" or "build failed", or a finding's execution tier, or "undecided".
	Verdict string
	// Suspect reports that the host, and not the job, may be at fault.
	Suspect bool
}

// Do runs a job. A finding's target is the folder target if that is set, and
// otherwise the request's files.
func (r *Runner) Do(ctx context.Context, j Job, target string) Outcome {
	began := time.Now()
	var outcome Outcome
	switch {
	case j.Batch:
		outcome = r.runBatch(ctx, j.Request)
	case j.isCommand():
		result, answer := r.run(ctx, j.Request)
		outcome = Outcome{answer, string(result.Status), hostAtFault(result.Reason)}
	default:
		outcome = r.prove(ctx, j, target)
	}
	r.seconds.WithLabelValues(outcome.Verdict).Observe(time.Since(began).Seconds())
	return outcome
}

func hostAtFault(reason *confine.Reason) bool {
	return reason != nil && slices.Contains([]confine.ReasonCode{
		confine.ReasonUnavailable, confine.ReasonSetup, confine.ReasonCanary, confine.ReasonInternal,
	}, reason.Code)
}

// within calls use with a folder that holds files, and a ceiling that hides all
// the other jobs.
func (r *Runner) within(ctx context.Context, files Files, use func(ceiling confine.Command, extra engine.Options)) error {
	place, err := r.dir.Take(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if err := place.Release(); err != nil {
			r.log.Warn("a job's folder stays", "path", place.Path, "error", err)
		}
	}()
	ceiling := r.ceiling
	ceiling.Policy.Hide = slices.Concat(ceiling.Policy.Hide, place.Hide)
	// Places are used again. On macOS a process can outlive its job, and keeps its rights to the name.
	ceiling.Root, err = os.MkdirTemp(place.Path, "root-")
	if err != nil {
		return err
	}
	if err := files.write(ceiling.Root); err != nil {
		return err
	}
	// A scratch folder, or a stand-in for /dev/shm, is the job's too, and other
	// jobs could read it in the common temporary folder.
	use(ceiling, engine.Options{ScratchParent: place.Path})
	return nil
}

func (r *Runner) run(ctx context.Context, req Request) (result confine.Result, answer json.RawMessage) {
	err := r.within(ctx, req.Files, func(ceiling confine.Command, extra engine.Options) {
		cmd, warnings, err := req.Command(ceiling)
		if err != nil {
			result = Refusal(confine.ReasonInvalid, err)
			answer = encode(result)
			return
		}
		result = extended.Run(ctx, cmd, extra)
		result.Warnings = append(result.Warnings, warnings...)
		answer = withFiles(ctx, result, cmd.Root, req.Collect, math.MaxInt64, true)
	})
	if err != nil {
		result = Refusal(confine.ReasonSetup, err)
		answer = encode(result)
	}
	return result, answer
}

func (r *Runner) prove(ctx context.Context, j Job, target string) Outcome {
	const undecided = "undecided"
	var result proof.Result
	var suspect bool
	var invalid error
	err := r.within(ctx, j.Request.Files, func(ceiling confine.Command, extra engine.Options) {
		var opts proof.Options
		opts, invalid = j.Request.Options(ceiling)
		if invalid != nil {
			return
		}
		opts.Target, opts.TempDir = target, filepath.Dir(ceiling.Root)
		if target == "" && len(j.Request.Files) > 0 {
			opts.Target = ceiling.Root
		}
		if len(j.Patch) > 0 {
			opts.Patch = j.Patch
		}
		if j.CheckPatch {
			result = prover.AnswerPatch(ctx, opts, extra)
			return
		}
		result, suspect = prover.Prove(ctx, j.finding(), opts, extra)
	})
	if err := errors.Join(err, invalid); err != nil {
		return Outcome{j.Failure(err), undecided, invalid == nil}
	}
	if result.Tier == proof.TierProven || result.Tier == proof.TierFailed {
		return Outcome{JSON: result.JSON, Verdict: string(result.Tier)}
	}
	return Outcome{result.JSON, undecided, suspect}
}

// ErrCeiling marks a probe that failed because of the operator's flags.
var ErrCeiling = errors.New("no job could run with these flags")

// Probe runs a command as a job would be run, and returns the backend that did it.
func (r *Runner) Probe(ctx context.Context) (confine.Backend, error) {
	result, _ := r.run(ctx, Request{Args: []string{"/bin/sh", "-c", "exit 0"}, Limits: Limits{"timeout": "10s"}})
	if result.Reason == nil {
		return result.Backend, nil
	}
	message := result.Reason.Message
	if result.Reason.Hint != "" {
		message += " (" + result.Reason.Hint + ")"
	}
	if result.Reason.Code == confine.ReasonInvalid {
		return confine.BackendDisabled, fmt.Errorf("%w: %s", ErrCeiling, message)
	}
	confine.ResetCapabilityCache() // The host may be mended before the next probe.
	return confine.BackendDisabled, errors.New("no sandbox: " + message)
}
