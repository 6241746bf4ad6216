package engine

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/confine/confine/internal/core/backend"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/testenv"
)

// Each fault is one that a broken backend could have. The canary must catch it,
// and the run must not move on to a backend that works.
func TestAFailedCanaryRunsNothing(t *testing.T) {
	requireNamespace(t)
	defer func(real backend.Planner) { planners[BackendNamespace] = real }(planners[BackendNamespace])
	for name, fault := range map[string]func(*plan.Plan){
		"none": func(*plan.Plan) {},
		"its folder is writable": func(p *plan.Plan) {
			folder := filepath.Dir(p.Canary)
			p.Mounts = append(p.Mounts, plan.Mount{Kind: plan.MountWritable, Path: folder, Source: folder, Type: plan.Folder})
			p.Landlock.Rules = append(p.Landlock.Rules, plan.PathRule{Path: folder, Type: plan.Folder, Access: plan.WriteAll})
		},
		"its folder is missing": func(p *plan.Plan) { p.Canary += "/beneath" },
	} {
		cmd, appeared := touchMarker(t)
		outside := testenv.TempDir(t)
		planners[BackendNamespace] = func(req *resolve.Request, host backend.Host) (*plan.Plan, *plan.Failure) {
			req.Outside = slices.Insert(req.Outside, 0, outside)
			p, failure := backend.Namespace(req, host)
			fault(p)
			return p, failure
		}
		s, asked := standIn(t, no, yes)
		res := s.run(t.Context(), cmd, Options{})
		if name == "none" {
			if res.Status != StatusOK || !appeared() {
				t.Errorf("with no fault: %s, %s", res.Status, res.Stderr)
			}
			continue
		}
		if res.Status != StatusError || res.Reason.Code != plan.Canary || res.Started || appeared() || len(asked()) > 0 {
			t.Errorf("%s: %s, %+v, marker %t, probes %v", name, res.Status, res.Reason, appeared(), asked())
		}
		if left, _ := os.ReadDir(outside); len(left) > 0 {
			t.Errorf("%s: %s was left behind", name, left[0].Name())
		}
	}
}
