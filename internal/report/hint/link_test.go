//go:build unix

package hint

import (
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
)

func TestNoHintAdvisesAnUnsafeTarget(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for rest, advised := range map[string]bool{"/.ssh": false, "/.ssh/id": false, "": false, "/.bashrc": false, "/work": true} {
		failure := ForLink(&plan.Failure{Link: plan.RefusedLink{Flag: "root", Target: home + rest}})
		if !strings.Contains(failure.Hint, home+rest) || strings.Contains(failure.Hint, "give") != advised {
			t.Errorf("~%s: got %q", rest, failure.Hint)
		}
	}
}
