package confine

import (
	"context"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/engine/hook"
)

// extension is what package internal/extended calls.
type extension struct{}

func init() { hook.Root = extension{} }

func (e extension) Run(ctx context.Context, cmd Command, opts engine.Options) Result {
	return e.Announced(cmd, func(cmd Command) Result { return resultFrom(engine.Run(orBackground(ctx), cmd.forEngine(), opts)) })
}

func (extension) Explain(ctx context.Context, cmd Command, opts engine.Options) Explanation {
	return explanationFrom(engine.Explain(orBackground(ctx), cmd.forEngine(), opts), cmd.Limits)
}

func (extension) DetectBackend(ctx context.Context, opts engine.Options) Backend {
	return Backend(engine.Detect(orBackground(ctx), opts.Handicap))
}

func (extension) Check(cmd Command) *plan.Failure { return engine.Check(cmd.forEngine()) }

func (extension) Refusal(name Backend, failure *plan.Failure) Result {
	return resultFrom(engine.Refusal(engine.Backend(name), failure))
}
