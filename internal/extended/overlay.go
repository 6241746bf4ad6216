package extended

import (
	"context"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
)

// OverlayRunner runs cmd, and keeps its changes to the root in dir.
type OverlayRunner func(ctx context.Context, cmd confine.Command, dir string, opts engine.Options) confine.Result

var overlay OverlayRunner

// RegisterOverlay is called by package overlay when it is initialised.
func RegisterOverlay(run OverlayRunner) { overlay = run }

// RunInOverlay is overlay.Run with options. It refuses in a program that does not import that package.
func RunInOverlay(ctx context.Context, cmd confine.Command, dir string, opts engine.Options) confine.Result {
	if overlay == nil {
		return Refusal(confine.BackendDisabled, plan.Fail(plan.Internal, "this program was built without overlays"))
	}
	return overlay(ctx, cmd, dir, opts)
}
