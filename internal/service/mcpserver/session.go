package mcpserver

import (
	"context"
	"slices"
	"sync"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
)

// sharedSandbox runs every call in one session. If that ends, a call says so
// before a later one opens another, so that no command counts on what was lost.
type sharedSandbox struct {
	life    context.Context
	ceiling confine.Command
	note    func(string)
	logs    *backlog

	mu sync.Mutex
	// session is nil once a call has told of its end.
	session *extended.Session
}

func newSharedSandbox(life context.Context, ceiling confine.Command, note func(string)) *sharedSandbox {
	logs := newBacklog(ceiling.Limits.MaxOutput)
	ceiling.Stdout, ceiling.Stderr, ceiling.OnEvent = logs, logs, logs.hear
	return &sharedSandbox{life: life, ceiling: ceiling, note: note, logs: logs}
}

func (s *sharedSandbox) current() *extended.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == nil {
		s.session = extended.Open(s.life, s.ceiling, "")
	}
	return s.session
}

func (s *sharedSandbox) run(ctx context.Context, cmd confine.Command) confine.Result {
	session := s.current()
	result := session.Run(ctx, confine.Command{
		Args: cmd.Args, Dir: cmd.Dir, Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr,
		Limits: confine.Limits{Timeout: cmd.Limits.Timeout, MaxOutput: cmd.Limits.MaxOutput, MaxTotalOutput: cmd.Limits.MaxTotalOutput},
	}, engine.Options{})
	if ctx.Err() != nil {
		return result // Nobody reads it, so any news is left for the next call.
	}
	if !hasEnded(session) {
		result.Warnings = slices.Concat(result.Warnings, s.logs.news())
		return result
	}
	s.retire(session)
	if session.Result().Started {
		result.Warnings = append(slices.Clip(result.Warnings), "the session has ended, and its processes and scratch folder are gone:"+
			" the next call starts a new one, with the root as it is")
	}
	return result
}

func hasEnded(session *extended.Session) bool {
	select {
	case <-session.Done():
		return true
	default:
		return false
	}
}

func (s *sharedSandbox) ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.session == nil || hasEnded(s.session)
}

// retire ends a session, and tells the operator what no call's result may have said.
func (s *sharedSandbox) retire(session *extended.Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if session == nil || session != s.session {
		return
	}
	s.session = nil
	died := hasEnded(session) && s.life.Err() == nil
	if err := session.Close(); err != nil && !died {
		s.note(err.Error())
	}
	result := session.Result()
	if died && result.Reason != nil {
		s.note("no session is running: " + display.Reason(*result.Reason))
	}
	for _, warning := range result.Warnings {
		s.note(warning)
	}
}

func (s *sharedSandbox) close() {
	s.mu.Lock()
	session := s.session
	s.mu.Unlock()
	s.retire(session)
}
