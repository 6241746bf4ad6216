package engine

import (
	"os"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/supervise"
)

// Options holds what only this module can ask of a run.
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
	// Gate, if not nil, lets Allow add to the run's network grants. It serves one run.
	Gate *supervise.Gate
	// Session, if not nil, makes the run that session's sandbox. It runs no program, and lasts until it is cancelled.
	Session *Session
	// Handicap makes the host look less able than it is.
	Handicap plan.Handicap
}
