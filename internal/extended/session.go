package extended

import (
	"context"
	"errors"
	"os"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
)

// Session is [confine.Session] with options and terminals.
type Session struct {
	*confine.Session
	inner  *engine.Session
	done   <-chan struct{}
	result *confine.Result
}

// Open is [confine.Open]. Unless overlayDir is empty, the session's changes to the root are kept there.
func Open(ctx context.Context, cmd confine.Command, overlayDir string) *Session {
	run := Run
	if overlayDir != "" {
		run = func(ctx context.Context, cmd confine.Command, opts engine.Options) confine.Result {
			return RunInOverlay(ctx, cmd, overlayDir, opts)
		}
	}
	return OpenWith(ctx, cmd, run)
}

// OpenWith is [confine.Open] for a caller that makes the session's sandbox itself, with the options that run is given.
func OpenWith(ctx context.Context, cmd confine.Command, run func(context.Context, confine.Command, engine.Options) confine.Result) *Session {
	s := &Session{Session: root.Open(ctx, cmd, run)}
	s.inner, s.done, s.result = root.Inside(s.Session)
	return s
}

// Run is [confine.Session.Run] with a terminal, which NewTerminal must have made.
func (s *Session) Run(ctx context.Context, cmd confine.Command, opts engine.Options) confine.Result {
	return root.RunIn(ctx, s.Session, cmd, opts)
}

// Done is closed once the session has ended, or has failed to open.
func (s *Session) Done() <-chan struct{} { return s.done }

// Result waits for Done, and returns the result of the session as a whole.
func (s *Session) Result() confine.Result {
	<-s.done
	return *s.result
}

// Backend is the one that confines the session, or that refused it.
func (s *Session) Backend() confine.Backend {
	if s.ended() {
		return s.result.Backend
	}
	return confine.Backend(s.inner.Backend())
}

func (s *Session) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// NewTerminal makes one of the sandbox's own terminals, for one command.
func (s *Session) NewTerminal() (master, slave *os.File, err error) {
	if s.ended() {
		return nil, nil, errors.New("the session has ended")
	}
	return s.inner.NewTerminal()
}

// Adopt takes the terminal of a command that has ended. What is left in the
// background can go on writing to it, into the session's Stdout.
func (s *Session) Adopt(master *os.File) { s.inner.Adopt(master) }
