// Package runopt carries, in a context, the options of a run that only this
// module can set. None of them can weaken a guarantee.
package runopt

import (
	"context"

	"github.com/confine/confine/internal/engine"
)

// Options extends a confine.Command.
type Options = engine.Options

type key struct{}

// With returns a context whose runs use opts.
func With(ctx context.Context, opts Options) context.Context {
	return context.WithValue(ctx, key{}, opts)
}

// From returns the options in ctx, or the zero value.
func From(ctx context.Context) Options {
	opts, _ := ctx.Value(key{}).(Options) // Absent options are the zero value.
	return opts
}
