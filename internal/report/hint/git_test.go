//go:build unix

package hint

import (
	"os"
	"testing"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/testenv"
)

func TestWhatIsOfferedInABareRepository(t *testing.T) {
	dir := testenv.TempDir(t) + "/app.git"
	for _, repository := range []string{dir, dir + "/modules/libs/a"} {
		for _, name := range []string{"/objects", "/hooks"} {
			if err := os.MkdirAll(repository+name, 0o755); err != nil {
				t.Fatal(err)
			}
		}
		for _, name := range []string{"/HEAD", "/config"} {
			if err := os.WriteFile(repository+name, nil, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	list := ForRun{ProtectsGit: true, List: List{Account: plan.Account{Getenv: func(string) string { return "" }}}}
	for _, c := range []struct {
		target, grant string
		offered       bool
	}{
		{"/hooks/post-receive", "/hooks", false},
		{"/config", "/config", false},
		{"/commondir", "", false},
		{"/modules/libs/new", "/modules/libs", false},
		{"/worktrees/new", "/worktrees", false},
		{"/HEAD.lock", "", true},
		{"/objects/new", "/objects", true},
		{"/modules/libs/a/index.lock", "/modules/libs/a", true},
		{"/modules/libs/a/objects/new", "/modules/libs/a/objects", true},
	} {
		d := plan.Denial{Target: dir + c.target, Hint: plan.Flag("--write", dir+c.grant)}
		if got, why := list.Review(d); (got == d.Hint) != c.offered {
			t.Errorf("%s: got %q (%s)", c.target, got, why)
		}
	}
}
