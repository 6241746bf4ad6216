//go:build unix

package resolve

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

func TestALinkThatARunCouldHaveMade(t *testing.T) {
	type paths = []string
	for name, c := range map[string]struct {
		tree paths
		spec Spec
		// target is what the refusal names. Without it the run is allowed.
		target string
	}{
		"a write":                    {paths{"out/", "root/l -> ../out"}, Spec{Write: paths{"root/l"}}, "/out"},
		"a read":                     {paths{"home/.ssh/id", "root/l -> @/home/.ssh"}, Spec{Read: paths{"root/l"}}, "/home/.ssh"},
		"on the way":                 {paths{"out/a/", "root/l -> ../out"}, Spec{Write: paths{"root/l/a"}}, "/out/a"},
		"behind the caller's own":    {paths{"out/", "mine -> root/l", "root/l -> ../out"}, Spec{Write: paths{"mine"}}, "/out"},
		"to the folder above":        {paths{"a/b/l -> .."}, Spec{Write: paths{"a/b", "a/b/l"}}, "/a"},
		"into another grant":         {paths{"a/", "root/l -> ../a"}, Spec{Write: paths{"a", "root/l"}}, "/a"},
		"out again by its parent":    {paths{"out/", "root/l -> ."}, Spec{Write: paths{"root/l/../out"}}, "/out"},
		"granted as its own parent":  {paths{"a/l -> ../out/x", "out/x/"}, Spec{Write: paths{"a/l/.."}}, "/out"},
		"in the folder that it is":   {paths{"a/self -> ."}, Spec{Write: paths{"a/self"}}, "/a"},
		"two that hold each other":   {paths{"a/l -> ../b", "b/l -> ../a"}, Spec{Write: paths{"a/l", "b/l"}}, "/b"},
		"one that stays inside":      {paths{"root/a/", "root/l -> a"}, Spec{Write: paths{"root/l"}, Read: paths{"root/l"}}, ""},
		"one that dangles":           {paths{"root/l -> ../out"}, Spec{Write: paths{"root/l"}, Read: paths{"root/l"}}, ""},
		"the caller's, to a grant":   {paths{"out/", "l -> out"}, Spec{Write: paths{"l"}}, ""},
		"the caller's, to elsewhere": {paths{"out/", "a/l -> ../out"}, Spec{Read: paths{"a", "a/l"}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			top := grow(t, c.tree...)
			_, failure := resolveIn(top, c.spec)
			if (failure != nil) != (c.target != "") || failure != nil && failure.Link.Target != top+c.target {
				t.Errorf("got %+v, want a refusal that names %q", failure, c.target)
			}
		})
	}
}

func TestALinkOnTheWayToTheWorkingFolder(t *testing.T) {
	top := grow(t, "out/", "a/root -> ../out")
	t.Chdir(top + "/a/root")
	if _, failure := Resolve(Spec{Root: "."}); failure != nil {
		t.Errorf("the caller's own link: %+v", failure)
	}
	if req, failure := Resolve(Spec{Root: ".", Write: []string{top + "/a"}}); failure == nil {
		t.Errorf("the root is %s", req.Root)
	}
}

func TestALinkMakesNoDeviceOrTemporaryFolder(t *testing.T) {
	top := grow(t, "out/", "root/tmp -> ../out", "root/device -> /dev/null")
	if _, failure := resolveIn(top, Spec{Devices: []string{top + "/root/device"}}); failure == nil {
		t.Error("the device was granted")
	}
	req, failure := resolveIn(top, Spec{})
	if failure != nil {
		t.Fatal(failure)
	}
	for folder, want := range map[string]bool{"/out": true, "/root/tmp": false} {
		t.Setenv("TMPDIR", top+folder)
		if parent, _ := req.ThrowawayParent(""); (parent == top+"/out") != want {
			t.Errorf("with TMPDIR at %s, the scratch folder goes in %s", folder, parent)
		}
	}
}

// The folder may hold a link, whose target would be left open.
func TestARuleBehindAClosedFolderRefusesTheRun(t *testing.T) {
	for name, spec := range map[string]Spec{
		"hide": {Hide: []string{"root/d/l"}}, "protect": {Protect: []string{"root/d/l"}}, "store": {},
	} {
		top := grow(t, "secret", "root/d/l -> @/secret", "home/")
		if name == "store" {
			if err := os.Symlink(top+"/root/d/l", top+"/home/.netrc"); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.Chmod(top+"/root/d", 0); err != nil {
			t.Fatal(err)
		}
		if _, failure := resolveIn(top, spec); failure == nil || !strings.Contains(failure.Message, "is closed") {
			t.Errorf("%s: got %+v", name, failure)
		}
	}
}

func TestAFoldedRuleKeepsItsForce(t *testing.T) {
	top := grow(t, "root/.git/hooks/pre-commit", "root/.git/config", "home/.ssh/private/")
	req, failure := resolveIn(top, Spec{Protect: []string{"root/.git/hooks/pre-commit"}, Hide: []string{"home/.ssh/private"}})
	if failure != nil {
		t.Fatal(failure)
	}
	for _, r := range req.Protected {
		if (r.Otherwise == plan.ProtectGit) != strings.HasSuffix(r.Name, "/config") {
			t.Errorf("protected: %+v", r)
		}
	}
	for _, r := range req.Hidden {
		if r.Name == top+"/home/.ssh" && r.Builtin {
			t.Errorf("the names in the caller's hidden folder may be listed: %+v", r)
		}
	}
}

// The measure is the time to look at each path, so that a busy machine slows both sides.
func TestManyRulesTakeLinearTime(t *testing.T) {
	const count = 5000
	var tree []string
	var spec Spec
	for i := range count {
		spec.Write, spec.Read = append(spec.Write, fmt.Sprint("w", i)), append(spec.Read, fmt.Sprint("w", i))
		spec.Hide, spec.Protect = append(spec.Hide, fmt.Sprint("h", i)), append(spec.Protect, fmt.Sprint("p", i))
		tree = append(tree, fmt.Sprint("w", i), fmt.Sprint("h", i), fmt.Sprint("p", i))
	}
	top := grow(t, tree...)
	look, resolve := time.Hour, time.Hour
	for range 5 {
		start, f := time.Now(), newFinder()
		for _, name := range tree {
			f.find(top + "/" + name)
		}
		look, start = min(look, time.Since(start)), time.Now()
		if _, failure := resolveIn(top, spec); failure != nil {
			t.Fatal(failure)
		}
		resolve = min(resolve, time.Since(start))
		if resolve < 8*look {
			return
		}
	}
	t.Errorf("resolving took %v, and looking at the paths %v", resolve, look)
}
