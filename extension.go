package confine

import (
	"context"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/engine/hook"
	"github.com/confine/confine/internal/runopt"
)

// extension is what package internal/extended calls.
type extension struct{}

func init() { hook.Root = extension{} }

func (extension) Run(ctx context.Context, cmd Command, opts engine.Options) Result {
	return Run(runopt.With(ctx, opts), cmd)
}

func (extension) DetectBackend(ctx context.Context, opts engine.Options) Backend {
	return DetectBackend(runopt.With(ctx, opts))
}

func (extension) Check(cmd Command) *plan.Failure {
	_, failure := resolveCommand(&cmd, engine.Options{})
	return failure
}

func (extension) Refusal(name Backend, failure *plan.Failure) Result { return refusal(name, failure) }
