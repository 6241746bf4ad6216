package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/limit"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/tree"
)

// maxBatchTime is the age at which a batch starts no more cases.
const maxBatchTime = time.Hour

// batch runs a build, and then each case in turn. Every run has a sandbox and a
// scratch folder of its own, and its input comes through a pipe. A case's root
// is a new copy of the built one, at the same path, as a build may have recorded that.
type batch struct {
	req     Request
	ceiling confine.Command
	extra   engine.Options
	// answer is the JSON so far, and due counts the results that it still lacks.
	answer  []byte
	due     int
	suspect bool
	// survivors says that a process of the last run may be alive.
	survivors bool
}

func batchFailure(result confine.Result) json.RawMessage {
	return slices.Concat([]byte(`{"build":`), encode(result), []byte(`,"cases":[]}`))
}

func (r *Runner) runBatch(ctx context.Context, req Request) (outcome Outcome) {
	err := r.within(ctx, req.Files, func(ceiling confine.Command, extra engine.Options) {
		b := batch{req: req, ceiling: ceiling, extra: extra, due: len(req.Cases)}
		outcome = b.run(ctx, time.Now().Add(maxBatchTime))
	})
	if err != nil {
		return Outcome{batchFailure(Refusal(confine.ReasonSetup, err)), string(confine.StatusError), true}
	}
	return outcome
}

func (b *batch) run(ctx context.Context, deadline time.Time) Outcome {
	b.answer = []byte(`{"build":`)
	built := true
	if b.req.Build == nil {
		b.answer = append(b.answer, "null"...)
	} else {
		b.due++
		result := b.execute(ctx, Request{Args: b.req.Build.Args, Limits: b.req.Build.Limits})
		b.add(ctx, result, false)
		built = result.Status == confine.StatusOK
	}
	b.answer = append(b.answer, `,"cases":[`...)
	verdict := "build failed"
	if built {
		verdict = "batch"
		b.runCases(ctx, deadline)
	}
	return Outcome{append(b.answer, "]}"...), verdict, b.suspect}
}

// runCases gives every case a result. After a failure of its own it starts no more.
func (b *batch) runCases(ctx context.Context, deadline time.Time) {
	built, err := b.keepBuilt(ctx)
	for i, input := range b.req.Cases {
		if i > 0 {
			b.answer = append(b.answer, ',')
		}
		if err == nil && time.Now().After(deadline) {
			err = errTooLong
		}
		if err == nil {
			err = b.runCase(ctx, built, input)
		}
		if err != nil {
			b.add(ctx, notRun(cmp.Or(ctx.Err(), err)), true)
		}
	}
}

var errTooLong = errors.New("the batch has passed its limit of one hour")

func notRun(cause error) confine.Result {
	code := confine.ReasonSetup
	switch {
	case errors.Is(cause, errBuilt):
		code = confine.ReasonInvalid
	case errors.Is(cause, errTooLong), errors.Is(cause, context.Canceled), errors.Is(cause, context.DeadlineExceeded):
		code = confine.ReasonCanceled
	}
	return Refusal(code, fmt.Errorf("the case did not run: %w", cause))
}

// keepBuilt moves the root to where no case can reach it.
func (b *batch) keepBuilt(ctx context.Context) (string, error) {
	private := filepath.Join(filepath.Dir(b.ceiling.Root), "batch")
	built := filepath.Join(private, "built")
	if err := errors.Join(os.Mkdir(private, 0o700), os.Chmod(b.ceiling.Root, 0o700), os.Rename(b.ceiling.Root, built)); err != nil {
		return "", err
	}
	b.ceiling.Policy.Hide = append(slices.Clip(b.ceiling.Policy.Hide), private)
	return built, checkBuilt(ctx, built)
}

func (b *batch) runCase(ctx context.Context, built string, input Request) error {
	if err := tree.Remove(b.ceiling.Root); err != nil {
		return err
	}
	if b.survivors { // They keep their rights to the old name.
		b.ceiling.Root = filepath.Join(filepath.Dir(b.ceiling.Root), "root-"+rand.Text())
	}
	if err := copyBuilt(ctx, b.ceiling.Root, built); err != nil {
		return err
	}
	limits := Limits{}
	maps.Copy(limits, b.req.Limits)
	maps.Copy(limits, input.Limits)
	result := b.execute(ctx, Request{Args: b.req.Args, Stdin: input.Stdin, StdinBase64: input.StdinBase64, Limits: limits})
	if len(b.ceiling.Policy.Write) > 0 {
		result.Warnings = append(result.Warnings, "the cases share what the operator grants with --write")
	}
	b.add(ctx, result, true)
	return nil
}

func (b *batch) execute(ctx context.Context, step Request) confine.Result {
	step.Env = b.req.Env
	cmd, warnings, err := step.Command(b.ceiling)
	if err != nil {
		return Refusal(confine.ReasonInvalid, err)
	}
	cmd.Limits.MaxOutput = min(cmp.Or(cmd.Limits.MaxOutput, limit.Defaults().Output), maxAnswer)
	result := extended.Run(ctx, cmd, b.extra)
	result.Warnings = append(result.Warnings, warnings...)
	b.survivors = slices.Contains(result.Unsupported, confine.FeatureTreeKill)
	return result
}

// add puts a result in the answer, with its files, in the room that the later ones leave.
func (b *batch) add(ctx context.Context, result confine.Result, isCase bool) {
	b.due--
	b.suspect = b.suspect || hostAtFault(result.Reason)
	result, room := fit(result, int64(maxAnswer-len(b.answer)-b.due*minShare-noteRoom))
	b.answer = append(b.answer, withFiles(ctx, result, b.ceiling.Root, b.req.Collect, room, isCase)...)
}
