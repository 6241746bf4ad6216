package engine

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/confine/confine/internal/core/backend"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

func TestACancellationDoesNotHideABreach(t *testing.T) {
	requireNamespace(t)
	defer func(real backend.Planner) { planners[BackendNamespace] = real }(planners[BackendNamespace])
	cmd, appeared := touchMarker(t)
	cmd.Backend = BackendNamespace
	canary := filepath.Join(cmd.Root, "canary")
	planners[BackendNamespace] = func(req *resolve.Request, host backend.Host) (*plan.Plan, *plan.Failure) {
		p, failure := backend.Namespace(req, host)
		p.Canary = canary
		return p, failure
	}
	written := func() bool {
		_, err := os.Lstat(canary)
		return err == nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	res := Run(ctx, cmd, Options{Meanwhile: func() {
		for !written() && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}})
	if res.Reason == nil || res.Reason.Code != plan.Canary || appeared() || written() {
		t.Errorf("%s, %+v, marker %t, canary left %t", res.Status, res.Reason, appeared(), written())
	}
}
