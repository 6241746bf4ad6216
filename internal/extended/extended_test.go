package extended

import (
	"os"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/testenv"
)

func TestWhatOnlyChecksOrRefusesStartsNothing(t *testing.T) {
	cmd := confine.Command{Args: []string{"/bin/sh", "-c", ": > marker"}, Root: testenv.TempDir(t)}
	if failure := Check(cmd); failure != nil {
		t.Errorf("a good command: %+v", failure)
	}
	if res := RunInOverlay(t.Context(), cmd, testenv.TempDir(t), engine.Options{}); res.Started || res.Status != confine.StatusError {
		t.Errorf("without package overlay: %+v", res)
	}
	if left, _ := os.ReadDir(cmd.Root); len(left) > 0 {
		t.Error("the command ran")
	}
	cmd.Limits.MaxProcs = -1
	if failure := Check(cmd); failure == nil || failure.Code != plan.Invalid {
		t.Errorf("a negative limit: %+v", failure)
	}
}
