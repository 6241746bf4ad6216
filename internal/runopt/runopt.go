// Package runopt carries, in a context, the options of a run that only this
// module can set. None of them can weaken a guarantee.
package runopt

import (
	"context"
	"os"

	"github.com/confine/confine/internal/core/plan"
)

// Options extends a confine.Command.
type Options struct {
	// Terminal is the slave side of a pseudo-terminal made for this run alone.
	// It becomes the controlling terminal, and each standard stream that is
	// this very file is handed over instead of being piped.
	Terminal *os.File
	// Stopped is called when a signal stops the command. SIGCONT, sent through
	// Command.Signals, resumes it.
	Stopped func()
	// Meanwhile is called while each sandbox is being made, and returns before its command starts.
	Meanwhile func()
	// ScratchParent is the folder in which a scratch folder is made. The default
	// is the caller's temporary folder.
	ScratchParent string
	// Layer keeps the root's changes elsewhere. Only the namespace backend can.
	Layer plan.Layer
	// Handicap makes the host look less able than it is.
	Handicap plan.Handicap
}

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
