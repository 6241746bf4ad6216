// Package supervise is the caller's side of a run: it checks the sandbox from
// outside, gives the word to start, carries the streams and keeps the deadline.
package supervise

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
)

// Job is a plan and its connections to the caller.
type Job struct {
	Plan           *plan.Plan
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ErrorText, if not nil, also sees all that is written to Stderr.
	ErrorText io.Writer
	// Terminal, Stopped and Meanwhile are as in engine.Options.
	Terminal           *os.File
	Stopped, Meanwhile func()
	Signals            <-chan os.Signal
	// Denied gets each denial as it happens, from any goroutine. It must not block.
	Denied func(plan.Denial)
	// Starting, if not nil, is called just before the command starts. It must not block.
	Starting func()
	// Gate, if not nil, is joined to the run's gateway. The plan's network must be widenable.
	Gate *Gate
	// Inspector, if not nil, takes the connections to some of the granted hosts.
	Inspector gateway.Inspector
	// Opens is set for a plan with Guards.Session. The job has no streams, and lasts until it is cancelled.
	Opens *Session
	// In makes the job one command of a session. Of its plan, the helper then reads only the Command.
	In *Session
	// Leftover, if not nil, is given each output that a process still holds when the command has ended, and its writer's number.
	Leftover func(pipe *os.File, fd int)
	// Asker, if not nil, is asked before a host is refused. The plan's network must ask.
	Asker *Asker
	// SetupTime bounds everything before the command starts.
	SetupTime time.Duration
}

// Report is what came of a Job.
type Report struct {
	plan.Outcome
	TimedOut bool
	// OutputCut says that the output passed the plan's TotalOutput.
	OutputCut bool
	// Stalled says that the failure is set-up outlasting SetupTime.
	Stalled bool
	Wall    time.Duration
}

// ErrClosed, as the cause of a cancellation, ends a session without a failure.
var ErrClosed = errors.New("the session was closed")

// DefaultSetupTime is long enough for a host that is merely overloaded.
const DefaultSetupTime = time.Minute
