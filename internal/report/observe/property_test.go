//go:build linux && amd64

package observe_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/tree"
)

// An operation was refused by the sandbox if it fails inside and then, on the
// same tree, succeeds outside. Root has capabilities outside, so a user judges.
func TestDenialsAreExactlyWhatTheSandboxRefused(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	checks := "8"
	if testenv.Full {
		checks = "25"
	}
	for name, value := range map[string]string{"rapid.seed": "20261225", "rapid.checks": checks, "rapid.nofailfile": "true", "rapid.shrinktime": "5s"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			must(t, flag.Set(name, value))
		}
	}
	eachTracedHost(t, func(t *testing.T, run func(confine.Command) confine.Result) {
		parent, refused, failedAnyway := testenv.TempDir(t), 0, 0
		rapid.Check(t, func(t *rapid.T) {
			top, err := os.MkdirTemp(parent, "")
			must(t, err)
			defer func() { must(t, tree.Remove(top)) }()
			w := newWorld(t, top)
			prepare(t, w)
			for range 12 {
				c := rapid.SampledFrom(pathCalls()).Draw(t, "call")
				p, q := drawPath(t, w), drawPath(t, w)
				op := call{c.nr, c.args(p, q)}
				before := fingerprint(t, w.outside)
				inside, denials := w.confined(t, run, op)
				if fingerprint(t, w.outside) != before {
					t.Fatalf("%s(%v, %v) changed something outside", c.name, p, q)
				}
				wasRefused := inside[0] != 0 && w.unconfined(t, op)[0] == 0
				if wasRefused != (len(denials) == 1) || len(denials) > 1 {
					t.Fatalf("%s(%s, %s) by %s: %v inside, refused %t, denials %v", c.name, p.Path, q.Path, p.Route, inside[0], wasRefused, denials)
				}
				switch {
				case wasRefused && !strings.HasPrefix(denials[0].Target, w.outside):
					t.Fatalf("%s(%s, %s): the denial names %s", c.name, p.Path, q.Path, denials[0].Target)
				case wasRefused:
					refused++
				case inside[0] != 0:
					failedAnyway++
				}
			}
		})
		if refused == 0 || failedAnyway == 0 {
			t.Errorf("%d operations were refused and %d failed by themselves: both kinds are needed", refused, failedAnyway)
		}
	})
}

// prepare gives each side files and folders, some closed by their own modes,
// and links to the other. Links are absolute, so moving one cannot aim it elsewhere.
func prepare(t failer, w world) {
	for side, other := range map[string]string{w.root: w.outside, w.outside: w.root} {
		must(t, os.Mkdir(side+"/full", 0o755))
		must(t, os.Mkdir(side+"/empty", 0o755))
		must(t, os.Mkdir(side+"/locked", 0o755))
		for _, name := range []string{"file", "full/file", "locked/file", "frozen"} {
			makeFile(t, side+"/"+name)
		}
		must(t, os.Chmod(side+"/locked", 0o555))
		must(t, os.Chmod(side+"/frozen", 0o444))
		must(t, os.Symlink(other+"/file", side+"/to-file"))
		must(t, os.Symlink(other+"/full", side+"/to-folder"))
		must(t, os.Symlink(other+"/new", side+"/dangling"))
	}
}

func drawPath(t *rapid.T, w world) argument {
	names := []string{
		"file", "frozen", "full", "empty", "new", "to-file", "to-folder", "dangling",
		"full/file", "full/new", "locked/file", "locked/new", "new/new", "file/new", "to-folder/file", "to-folder/new",
	}
	return argument{
		Path:  rapid.SampledFrom([]string{w.root, w.outside}).Draw(t, "side") + "/" + rapid.SampledFrom(names).Draw(t, "name"),
		Route: rapid.SampledFrom([]route{absolute, relative, byDescriptor, byLink, byProc}).Draw(t, "route"),
	}
}
