//go:build linux || darwin

package overlay_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/overlay"
)

func TestMain(m *testing.M) { os.Exit(testenv.MainAlsoAsUser(m)) }

// way is a backend and a method.
type way struct {
	backend confine.Backend
	copy    bool
}

func eachWay(t *testing.T, test func(*testing.T, way)) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		t.Setenv("CONFINE_OVERLAY", "")
		if backend != confine.BackendNamespace {
			test(t, way{backend, true})
			return
		}
		t.Run("overlayfs", func(t *testing.T) {
			s := newScene(t, way{backend: backend})
			s.run("true")
			if _, err := os.Stat(s.dir + "/work"); err != nil {
				testenv.Missing(t, "overlayfs", "overlayfs cannot be mounted here")
			}
			test(t, way{backend, false})
		})
		t.Run("copy", func(t *testing.T) {
			t.Setenv("CONFINE_OVERLAY", "copy")
			test(t, way{backend, true})
		})
	})
}

// scene is a root, a place for its overlay, and a folder outside both.
type scene struct {
	*testing.T
	way
	root, dir, outside string
}

func newScene(t *testing.T, w way) scene {
	base := testenv.TempDir(t)
	s := scene{t, w, base + "/ro,ot: é", base + "/over,lay: é", base + "/outside"}
	s.must(os.Mkdir(s.root, 0o755), tree.WriteFiles(base, map[string]string{"outside/file": "outside\n"}))
	s.must(tree.WriteFiles(s.root, map[string]string{
		"text": "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n", "gone": "gone\n", "tool": "tool\n", "sub/file": "sub\n", "sub/deep/file": "deep\n",
	}))
	return s
}

func (s scene) must(errs ...error) {
	s.Helper()
	for _, err := range errs {
		if err != nil {
			s.Fatal(err)
		}
	}
}

func (s scene) command(script string) confine.Command {
	return confine.Command{Args: []string{"/bin/sh", "-ec", script}, Root: s.root, Backend: s.backend, Env: []string{"OUTSIDE=" + s.outside}}
}

func (s scene) run(script string) string {
	s.Helper()
	result := overlay.Run(s.Context(), s.command(script), s.dir)
	if result.Status != confine.StatusOK {
		s.Fatalf("%s: %s %+v %s", script, result.Status, result.Denials, result.Stderr)
	}
	return string(result.Stdout)
}

// direct runs a script on a copy of the root, with no overlay, and returns that copy's snapshot.
func (s scene) direct(script string) map[string]string {
	s.Helper()
	cmd := s.command(script)
	cmd.Root = testenv.TempDir(s.T)
	s.must(tree.Copy(s.Context(), cmd.Root, s.root), os.Chmod(cmd.Root, 0o755))
	if result := confine.Run(s.Context(), cmd); result.Status != confine.StatusOK {
		s.Fatalf("%s: %s %+v %s", script, result.Status, result.Denials, result.Stderr)
	}
	return s.snapshot(cmd.Root)
}

func (s scene) apply() []overlay.Change {
	s.Helper()
	changes, err := overlay.Apply(s.Context(), s.dir)
	s.must(err)
	return changes
}

func (s scene) show() string {
	s.Helper()
	var out strings.Builder
	s.must(overlay.Show(&out, s.dir))
	return out.String()
}

// snapshot describes every path by mode and content, opening closed ones for as long as that takes.
func (s scene) snapshot(dir string) map[string]string {
	s.Helper()
	seen := map[string]string{}
	var visit func(name string)
	visit = func(name string) {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		s.must(err)
		if info.Mode().Type() == fs.ModeSymlink {
			target, err := os.Readlink(path)
			s.must(err)
			seen[name] = "-> " + target
			return
		}
		if need := map[bool]fs.FileMode{true: 0o500, false: 0o400}[info.IsDir()]; info.Mode()&need != need {
			s.must(os.Chmod(path, info.Mode()|need))
			defer func() { s.must(os.Chmod(path, info.Mode())) }()
		}
		seen[name] = info.Mode().String()
		if info.Mode().IsRegular() {
			text, err := os.ReadFile(path)
			s.must(err)
			seen[name] += fmt.Sprintf(" %q", text)
		} else if info.IsDir() {
			entries, err := os.ReadDir(path)
			s.must(err)
			for _, entry := range entries {
				visit(filepath.Join(name, entry.Name()))
			}
		}
	}
	visit(".")
	return seen
}

func (s scene) same(dir string, want map[string]string) {
	s.Helper()
	if diff := cmp.Diff(want, s.snapshot(dir)); diff != "" {
		s.Fatalf("%s (-want +got):\n%s", dir, diff)
	}
}

// everyKind makes every kind of change.
const everyKind = `
	echo 13 >>text; rm gone; chmod 755 tool; ln -s text link; printf 'a\0b' >binary; : >empty
	rm -r sub/deep; echo now-a-file >sub/deep; rm sub/file; mkdir -p sub/file/inner; echo x >sub/file/inner/x
	mkdir shut; echo x >shut/x; chmod 0 shut/x shut; chmod 555 sub; echo x >'new file'`

func TestRootChangesOnlyOnApply(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		before, want := s.snapshot(s.root), s.direct(everyKind)
		s.run(everyKind)
		s.show()
		s.same(s.root, before)
		s.apply()
		s.same(s.root, want)
		if again := s.apply(); len(again) > 0 || s.show() != "" {
			t.Errorf("still to apply: %v", again)
		}
		s.must(overlay.Discard(s.dir))
		s.same(s.root, want)
	})
}

func TestRunsAddUp(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		const second = "test ! -r shut; test ! -e gone; chmod 700 shut; rm binary; echo back >gone; tail -n 1 text"
		want := s.direct(everyKind + "\n" + second)
		s.run(everyKind)
		if got := s.run(second); got != "13\n" {
			t.Errorf("the second run read %q", got)
		}
		s.apply()
		s.same(s.root, want)
	})
}

func TestRenamingAFolder(t *testing.T) {
	perl := testenv.Tool(t, "perl")
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		want := s.direct("mv sub moved")
		// Overlayfs refuses the bare call, as the manual says. mv copies instead.
		got := s.run(perl + ` -e 'print rename("sub", "moved") ? "renamed" : $!{EXDEV} ? "EXDEV" : $!'; test -e moved || mv sub moved`)
		if got != map[bool]string{true: "renamed", false: "EXDEV"}[w.copy] {
			t.Errorf("rename gave %q", got)
		}
		s.apply()
		s.same(s.root, want)
	})
}

func TestCommandCannotReachTheManifestOrTheRoot(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		before := s.snapshot(s.root)
		cmd := s.command(`set +e; echo x >"$1/sub/new"; echo x >sub/new; echo x >"$2/overlay.json"; echo x >"$2/new"; echo x >"$OUTSIDE/granted"`)
		cmd.Args = append(cmd.Args, "sh", s.root, s.dir)
		cmd.Policy.Write = []string{s.outside, s.root + "/sub"}
		if result := overlay.Run(t.Context(), cmd, s.dir); result.Status != confine.StatusBlocked {
			t.Errorf("%s %s", result.Status, result.Stderr)
		}
		s.same(s.root, before)
		if _, err := os.Stat(s.dir + "/new"); err == nil {
			t.Error("the command wrote beside the manifest")
		}
		if _, err := os.Stat(s.outside + "/granted"); err != nil {
			t.Error(err)
		}
		if changes := s.apply(); len(changes) != 1 || changes[0].Path != "sub/new" {
			t.Errorf("changes: %+v", changes)
		}
	})
}

func TestAbsolutePathsIntoTheRoot(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		before := s.snapshot(s.root)
		s.run(`printf '#!/bin/sh\necho x >"$1"' >tool; chmod +x tool`)
		cmd := s.command("")
		cmd.Args = []string{s.root + "/tool", s.root + "/new"}
		result := overlay.Run(t.Context(), cmd, s.dir)
		s.same(s.root, before)
		if w.backend == confine.BackendNamespace {
			if result.Status != confine.StatusOK || !strings.Contains(s.show(), "b/new") {
				t.Errorf("%s %s", result.Status, result.Stderr)
			}
		} else if len(result.Denials) != 1 || result.Denials[0].Hint != "" || len(result.Warnings) != 1 {
			t.Errorf("%s %+v %q", result.Status, result.Denials, result.Warnings)
		}
	})
}

func TestRulesApplyToTheOverlaysOwnFiles(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.run("echo changed >tool; echo changed >sub/file")
		before := s.snapshot(s.root)
		cmd := s.command("cat tool sub/file; echo x >sub/new")
		cmd.Policy = confine.Policy{ReadScope: confine.ReadSystem, Read: []string{s.root + "/sub"}}
		if w.backend == confine.BackendNamespace {
			cmd.Policy.Protect = []string{s.root + "/tool"}
		}
		if result := overlay.Run(t.Context(), cmd, s.dir); result.Status != confine.StatusOK || string(result.Stdout) != "changed\nchanged\n" {
			t.Errorf("%s %q %s", result.Status, result.Stdout, result.Stderr)
		}
		s.same(s.root, before)
	})
}

func TestRootOfAnotherGroup(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Skip(t, "only root can give files to any group")
	}
	s := newScene(t, way{backend: needs.AnyBackend(t)})
	s.edit("chgrp -R 12345 .")
	const script = "echo 1 >>sub/file"
	want := s.direct(script)
	s.run(script)
	s.apply()
	s.same(s.root, want)
}

func TestProtectedPathsStayProtected(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		cmd := s.command("set +e; cat sub/file; echo x >>text; true")
		cmd.Policy = confine.Policy{Hide: []string{s.root + "/sub"}, Protect: []string{s.root + "/text"}}
		result := overlay.Run(t.Context(), cmd, s.dir)
		if w.backend == confine.BackendLandlock && !result.Started {
			return // It cannot enforce either inside a writable path.
		}
		if result.Status != confine.StatusBlocked || len(result.Stdout) > 0 || s.show() != "" {
			t.Errorf("%s %q %s\n%s", result.Status, result.Stdout, result.Stderr, s.show())
		}
	})
}

func TestRunRefuses(t *testing.T) {
	s := newScene(t, way{backend: needs.AnyBackend(t)})
	other := newScene(t, s.way)
	other.run("true")
	before, outside := s.snapshot(s.root), s.snapshot(s.outside)
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, row := range []struct {
		want, dir string
		ctx       context.Context
		adjust    func(*confine.Command)
	}{
		{"overlaps the root", s.root + "/changes", t.Context(), nil},
		{"not an overlay", s.outside, t.Context(), nil},
		{"another root", other.dir, t.Context(), nil},
		{"overlaps the writable path", s.outside + "/changes", t.Context(), func(c *confine.Command) { c.Policy.Write = []string{s.outside} }},
		{"holds the root", testenv.TempDir(t), t.Context(), func(c *confine.Command) { c.Policy.Write = []string{filepath.Dir(s.root)} }},
		{"not a folder", s.dir, t.Context(), func(c *confine.Command) { c.Root += "/missing" }},
		{"", s.dir, t.Context(), func(c *confine.Command) { c.Limits.MaxProcs = -1 }},
		{"", s.dir, t.Context(), func(c *confine.Command) { c.Backend = confine.BackendDisabled }},
		{"canceled", s.dir, canceled, nil},
	} {
		cmd := s.command("touch ran")
		if row.adjust != nil {
			row.adjust(&cmd)
		}
		if result := overlay.Run(row.ctx, cmd, row.dir); result.Started || result.Reason == nil || !strings.Contains(result.Reason.Message, row.want) {
			t.Errorf("want %q, got %s %s", row.want, result.Status, result.Stderr)
		}
		if _, err := os.Lstat(s.dir); err == nil {
			t.Fatalf("%q left an overlay behind", row.want)
		}
	}
	s.same(s.root, before)
	s.same(s.outside, outside)
}

func TestDiscard(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		before, outside := s.snapshot(s.root), s.snapshot(s.outside)
		s.run(everyKind + `; ln -s "$OUTSIDE" out`)
		s.must(overlay.Discard(s.dir))
		if _, err := os.Lstat(s.dir); err == nil {
			t.Error("the overlay is still there")
		}
		s.same(s.root, before)
		s.same(s.outside, outside)
	})
}

func TestOnlyOverlaysAreTouched(t *testing.T) {
	s := newScene(t, way{})
	const start = `{"format":"confine-overlay","stage":"ready","root":"/nowhere",`
	for manifest, want := range map[string]string{
		"":                      "has no overlay.json",
		`{"version":1}`:         "not confine's",
		"[":                     "not an overlay",
		start + `"version":99}`: "newer than this release",
		start + `"version":1,"entries":[{"path":"."},{"path":"../x"}]}`: "out of place",
		start + `"version":1,"entries":[{"path":"."},{"path":"a/b"}]}`:  "out of place",
	} {
		dir := testenv.TempDir(t)
		s.must(tree.WriteFiles(dir, map[string]string{"layer/precious": "x"}))
		if manifest != "" {
			s.must(os.WriteFile(dir+"/overlay.json", []byte(manifest), 0o600))
		}
		before := s.snapshot(dir)
		_, applyErr := overlay.Apply(t.Context(), dir)
		for _, err := range []error{applyErr, overlay.Discard(dir)} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", manifest, err, want)
			}
		}
		s.same(dir, before)
	}
}

func TestAHiddenFileCannotBeReadFromTheLayer(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		if w.backend != confine.BackendNamespace {
			return // It refuses to hide anything in the root, or the layer is the root.
		}
		s := newScene(t, w)
		s.run("echo more >>gone")
		cmd := s.command(`cat tool gone "$LAYER/gone"`)
		cmd.Env, cmd.Policy.Hide = []string{"LAYER=" + s.dir + "/layer"}, []string{s.root + "/gone"}
		if result := overlay.Run(t.Context(), cmd, s.dir); string(result.Stdout) != "tool\n" || result.Status != confine.StatusBlocked {
			t.Errorf("%s: it read %q: %s", result.Status, result.Stdout, result.Stderr)
		}
	})
}
