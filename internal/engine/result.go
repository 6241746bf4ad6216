package engine

import (
	"time"

	"github.com/confine/confine/internal/core/plan"
)

// Result is what became of a command.
type Result struct {
	Status            Status
	Backend           Backend
	Reason            *Reason
	Started, TimedOut bool
	ExitCode          *int
	Signal            *string
	Stdout, Stderr    []byte
	Truncated         bool
	// Traced says that the denials come from the kernel, and are not guesses from stderr.
	Traced      bool
	Denied      bool
	Denials     []Denial
	Unsupported []plan.Feature
	Usage       Usage
	Warnings    []string
	// SessionEnded says that the run which is the command's session is about to return.
	SessionEnded bool
}

// Status sums up a result.
type Status string

// The statuses.
const (
	StatusDisabled Status = "disabled"
	StatusError    Status = "error"
	StatusTimeout  Status = "timeout"
	StatusBlocked  Status = "blocked"
	StatusNonzero  Status = "nonzero"
	StatusOK       Status = "ok"
)

// Reason is a failure as the caller is told of it.
type Reason struct {
	Code          plan.Code
	Message, Hint string
}

// Denial is a refused operation, with the flag that would allow it or why none is offered.
type Denial struct {
	plan.Denial
	Hint, Why string
}

// Usage is what a run used. It is zero if nothing was measured.
type Usage struct {
	Wall, CPU    time.Duration
	PeakMemory   int64
	MemoryMethod plan.MemoryMethod
}

// Support is what a probe found out about one backend.
type Support struct {
	Backend     Backend
	Available   bool
	Reason      *Reason
	Unsupported []plan.Feature
}
