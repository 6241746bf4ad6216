//go:build unix && !darwin && !(linux && (amd64 || arm64))

package supervise

import "github.com/confine/confine/internal/core/plan"

func execute(*control) plan.Outcome {
	return plan.Outcome{Failure: plan.Fail(plan.Unavailable, "this system has no backend")}
}
