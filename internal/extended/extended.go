// Package extended is the root package's API with the options that only this module can set.
package extended

import (
	"context"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/engine/hook"
)

// root cannot be missing: Go initialises the imported root package first, and a
// method that differs stops every program and test at its start.
var root = hook.Root.(interface {
	Run(context.Context, confine.Command, engine.Options) confine.Result
	Explain(context.Context, confine.Command, engine.Options) confine.Explanation
	DetectBackend(context.Context, engine.Options) confine.Backend
	Check(confine.Command) *plan.Failure
	Announced(confine.Command, func(confine.Command) confine.Result) confine.Result
	Refusal(confine.Backend, *plan.Failure) confine.Result
	Open(context.Context, confine.Command, func(context.Context, confine.Command, engine.Options) confine.Result) *confine.Session
	RunIn(context.Context, *confine.Session, confine.Command, engine.Options) confine.Result
	Inside(*confine.Session) (*engine.Session, <-chan struct{}, *confine.Result)
})

// Run is [confine.Run] with options.
func Run(ctx context.Context, cmd confine.Command, opts engine.Options) confine.Result {
	return root.Run(ctx, cmd, opts)
}

// Explain is [confine.Explain] with options.
func Explain(ctx context.Context, cmd confine.Command, opts engine.Options) confine.Explanation {
	return root.Explain(ctx, cmd, opts)
}

// DetectBackend is [confine.DetectBackend] with options.
func DetectBackend(ctx context.Context, opts engine.Options) confine.Backend {
	return root.DetectBackend(ctx, opts)
}

// Check returns what is wrong with cmd's root, paths, policy, limits or
// environment, or nil. It starts nothing, and needs neither a program nor a backend.
func Check(cmd confine.Command) *plan.Failure { return root.Check(cmd) }

// Refusal is the result of a run that never began.
func Refusal(backend confine.Backend, failure *plan.Failure) confine.Result {
	return root.Refusal(backend, failure)
}

// Announced is for a caller that adds to a run's result, or may run twice. cmd's
// listener gets the events of every run, and one last event with what run returns.
func Announced(cmd confine.Command, run func(confine.Command) confine.Result) confine.Result {
	return root.Announced(cmd, run)
}
