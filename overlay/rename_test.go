//go:build linux || darwin

package overlay_test

import (
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/overlay"
)

func TestARenameWorksOrIsADenialWithARemedy(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newRepository(t, w, "")
		cmd := s.command("git mv sub moved || true")
		result := overlay.Run(t.Context(), cmd, s.dir)
		if !w.copy {
			if result.Status != confine.StatusBlocked || len(result.Denials) != 1 || !strings.Contains(result.Denials[0].Why, "CONFINE_OVERLAY=copy") {
				t.Fatalf("%s %+v %s", result.Status, result.Denials, result.Stderr)
			}
			cmd.Policy.Tolerate = []string{s.root + "/sub"}
			if result := overlay.Run(t.Context(), cmd, s.dir); result.Status != confine.StatusOK {
				t.Errorf("tolerated: %s %+v", result.Status, result.Denials)
			}
			s.run("mv sub moved; git add -A")
		} else if result.Status != confine.StatusOK {
			t.Fatalf("%s %+v %s", result.Status, result.Denials, result.Stderr)
		}
		s.apply()
		s.edit(gitSetup + "git status --porcelain | grep -x 'R  sub/file -> moved/file'")
	})
}
