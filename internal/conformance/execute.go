//go:build linux || darwin

package conformance

import (
	"context"
	"os"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
)

// execute runs cmd with the setup's handicap. A test keeps every other file
// from starting a run, which would pass for a lesser host without being held to it.
func (s Setup) execute(ctx context.Context, cmd confine.Command) confine.Result {
	return s.executeOn(ctx, cmd, nil)
}

// executeOn is execute with a controlling terminal.
func (s Setup) executeOn(ctx context.Context, cmd confine.Command, terminal *os.File) confine.Result {
	if s.InSession && s.Handicap.FailStep == 0 {
		return s.executeInSession(ctx, cmd, terminal)
	}
	return extended.Run(ctx, cmd, engine.Options{Handicap: s.Handicap, Terminal: terminal})
}

func (s Setup) executeInSession(ctx context.Context, cmd confine.Command, terminal *os.File) confine.Result {
	opening := cmd
	opening.Stdout, opening.Stderr, opening.OnEvent, opening.Policy.PassFDs = nil, nil, nil, nil
	session := extended.OpenWith(ctx, opening, func(ctx context.Context, cmd confine.Command, opts engine.Options) confine.Result {
		opts.Handicap = s.Handicap
		return extended.Run(ctx, cmd, opts)
	})
	result := session.Run(ctx, cmd, engine.Options{Terminal: terminal})
	if err := session.Close(); err != nil {
		return session.Result()
	}
	return result
}
