//go:build !linux && !darwin

package conformance

import (
	"context"
	"runtime"
)

// Verify runs nothing on a system that has no backend.
func Verify(_ context.Context, setup Setup) Report {
	report := setup.newReport(runtime.GOOS)
	report.Unavailable = "there is no backend for " + runtime.GOOS
	return report
}
