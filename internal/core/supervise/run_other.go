//go:build !unix

package supervise

import (
	"context"

	"github.com/confine/confine/internal/core/plan"
)

// Run starts nothing: this system has no backend.
func Run(context.Context, *Job) Report {
	return Report{Outcome: plan.Outcome{Failure: plan.Fail(plan.Unavailable, "this system has no backend")}}
}

// SignalName is never needed where nothing runs.
func SignalName(int) string { return "" }

// CanRelay finds no fault, as nothing runs here.
func CanRelay(int) error { return nil }
