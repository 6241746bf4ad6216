//go:build linux || darwin

package overlay_test

import (
	"os"
	"strings"
	"testing"

	"github.com/confine/confine/overlay"
)

func TestAGrantThroughALinkInTheRoot(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.must(os.Symlink(s.outside, s.root+"/build"))
		cmd := s.command(`echo > "$OUTSIDE/new"`)
		for _, grant := range []string{s.root + "/build", s.outside} {
			cmd.Policy.Write = []string{grant}
			result := overlay.Run(t.Context(), cmd, s.dir)
			if _, err := os.Stat(s.outside + "/new"); (err == nil) != (grant == s.outside) {
				t.Errorf("with %s: %v, %s %+v", grant, err, result.Status, result.Reason)
			}
		}
	})
}

func TestAnOverlayBehindALinkInAWritablePath(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.must(os.Mkdir(s.dir, 0o755), os.Symlink(s.dir, s.outside+"/link"))
		cmd := s.command("true")
		cmd.Policy.Write = []string{s.outside}
		result := overlay.Run(t.Context(), cmd, s.outside+"/link/changes")
		if _, err := os.Stat(s.dir + "/changes"); err == nil || !strings.Contains(string(result.Stderr), "a run could have made") {
			t.Errorf("%v, %s %+v", err, result.Status, result.Reason)
		}
		if result := overlay.Run(t.Context(), s.command("true"), s.outside+"/link/changes"); !result.Started {
			t.Errorf("the caller's own link: %+v", result.Reason)
		}
	})
}
