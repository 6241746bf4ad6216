//go:build unix

package resolve

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/testenv"
)

// grow makes a tree. "a/" is a folder, "a -> b" a link, and "a = text" or "a" a file. @ is its top.
func grow(t *testing.T, entries ...string) (top string) {
	top = testenv.TempDir(t)
	for _, entry := range append(entries, "root/") {
		entry = strings.ReplaceAll(entry, "@", top)
		name, target, isLink := strings.Cut(entry, " -> ")
		name, content, _ := strings.Cut(name, " = ")
		err := os.MkdirAll(filepath.Dir(top+"/"+name), 0o755)
		if isLink && err == nil {
			err = os.Symlink(target, top+"/"+name)
		} else if !strings.HasSuffix(name, "/") && err == nil {
			err = os.WriteFile(top+"/"+name, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func resolveIn(top string, spec Spec) (*Request, *plan.Failure) {
	for _, list := range []*[]string{&spec.Write, &spec.Read, &spec.Protect, &spec.Hide, &spec.PolicyFiles} {
		*list = slices.Clone(*list)
		for i := range *list {
			(*list)[i] = top + "/" + (*list)[i]
		}
	}
	spec.Root, spec.Homes = top+"/root", []string{top + "/home"}
	return Resolve(spec)
}

func beneath[T named](top string, list []T) string {
	var out []string
	for _, item := range list {
		if rest, ok := strings.CutPrefix(item.name(), top+"/"); ok {
			out = append(out, rest)
		}
	}
	return strings.Join(out, " ")
}

func TestResolve(t *testing.T) {
	type paths = []string
	repository := paths{"root/.git/hooks/", "root/.git/config"}
	keys := paths{"home/.ssh/id", "home/.ssh/known_hosts", "home/.netrc"}
	worktree := func(backLink string) paths {
		return paths{
			"root/.git = gitdir: @/main/.git/worktrees/w\n", "main/.git/worktrees/w/gitdir = " + backLink + "\n",
			"main/.git/worktrees/w/commondir = ../..\n", "main/.git/objects/", "main/.git/refs/", "main/.git/hooks/", "main/.git/config",
		}
	}
	for name, c := range map[string]struct {
		tree                        paths
		spec                        Spec
		writable, protected, hidden string
		refusal                     string
	}{
		"nested grants fold":      {tree: paths{"a/b/", "a-b/"}, spec: Spec{Write: paths{"a/b", "a-b", "a"}}, writable: "a a-b root"},
		"a link, then its parent": {tree: paths{"a/b/", "a/c/", "l -> a/b"}, spec: Spec{Write: paths{"l/../c"}}, writable: "a/c root"},
		"a link loop":             {tree: paths{"l -> l"}, spec: Spec{Write: paths{"l"}}, writable: "root"},
		"a missing grant":         {spec: Spec{Write: paths{"a"}}, refusal: "does not exist"},
		"protection wins":         {tree: paths{"a/b/"}, spec: Spec{Write: paths{"a/b"}, Protect: paths{"a"}}, writable: "root"},
		"hiding wins":             {tree: paths{"a/b/"}, spec: Spec{Write: paths{"a/b"}, Read: paths{"a"}, Hide: paths{"a"}}, writable: "root", hidden: "a"},
		"a hidden root":           {spec: Spec{Hide: paths{"."}}, refusal: "hidden folder"},
		"a missing protection":    {spec: Spec{Protect: paths{"root/a"}}, refusal: "could create it"},
		"a protected link":        {tree: paths{"root/a", "root/l -> a"}, spec: Spec{Protect: paths{"root/l"}}, writable: "root", protected: "root/a root/l"},
		"a policy in the root":    {tree: paths{"root/p", "q"}, spec: Spec{PolicyFiles: paths{"root/p", "q"}}, writable: "root", protected: "root/p"},

		"stores are hidden":      {tree: keys, spec: Spec{Read: paths{"home"}}, writable: "root", hidden: "home/.netrc home/.ssh"},
		"an exact read reopens":  {tree: keys, spec: Spec{Read: paths{"home/.ssh"}}, writable: "root", hidden: "home/.netrc"},
		"one file reopens alone": {tree: keys, spec: Spec{Read: paths{"home/.ssh/known_hosts"}}, writable: "root", hidden: "home/.netrc home/.ssh/id"},
		"a write does not":       {tree: keys, spec: Spec{Write: paths{"home/.ssh"}}, writable: "root", hidden: "home/.netrc home/.ssh"},
		"a store is a link":      {tree: paths{"dots/ssh/", "home/.ssh -> ../dots/ssh", "home/.bash_history -> /dev/null"}, writable: "root", hidden: "dots/ssh"},

		"a run's link reopens nothing": {
			tree: append(paths{"home/l -> .ssh"}, keys...), spec: Spec{Write: paths{"home"}, Read: paths{"home/l"}},
			writable: "home root", hidden: "home/.netrc home/.ssh",
		},
		"a link to the home is held": {tree: paths{"root/me/.netrc", "root/l -> me", "home -> root/l"}, writable: "root", protected: "root/l", hidden: "root/me/.netrc"},

		"a run's link lifts nothing": {
			tree: append(paths{"root/l -> .git/hooks"}, repository...), spec: Spec{Write: paths{"root/l"}},
			writable: "root", protected: "root/.git/config root/.git/hooks",
		},
		"git's folder is granted": {
			tree: paths{".git/hooks/", ".git/config"}, spec: Spec{Write: paths{".git"}},
			writable: ".git root", protected: ".git/config .git/hooks",
		},
		"a bare repository, its HEAD moved": {
			tree: paths{"bare/hooks/", "bare/config = [core]\nrepositoryformatversion = 0"}, spec: Spec{Write: paths{"bare"}},
			writable: "bare root", protected: "bare/config bare/hooks",
		},
		"a project with such names":    {tree: paths{"root/hooks/", "root/config"}, writable: "root"},
		"hooks above link to the root": {tree: paths{"root/hooks/", ".git/hooks -> ../root/hooks"}, writable: "root", protected: "root/hooks"},
		"a worktree named back through a run's link": {
			tree: append(paths{"root/w -> ."}, worktree("@/root/w/.git")...), spec: Spec{GitWorktree: true},
			writable: "root", protected: "root/.git",
		},

		"git is protected":     {tree: repository, writable: "root", protected: "root/.git/config root/.git/hooks"},
		"an exact write lifts": {tree: repository, spec: Spec{Write: paths{"root/.git/config"}}, writable: "root", protected: "root/.git/hooks"},
		"a linked worktree": {
			tree: worktree("@/root/.git"), spec: Spec{GitWorktree: true},
			writable:  "main/.git/objects main/.git/refs main/.git/worktrees/w root",
			protected: "main/.git/worktrees/w/commondir main/.git/worktrees/w/gitdir root/.git",
		},
		"a worktree, not asked for": {tree: worktree("@/root/.git"), writable: "root", protected: "root/.git"},
		"another's worktree":        {tree: worktree("@/other/.git"), spec: Spec{GitWorktree: true}, writable: "root", protected: "root/.git"},
	} {
		t.Run(name, func(t *testing.T) {
			top := grow(t, c.tree...)
			req, failure := resolveIn(top, c.spec)
			if failure != nil || c.refusal != "" {
				if failure == nil || c.refusal == "" || !strings.Contains(failure.Message, c.refusal) {
					t.Fatalf("got %+v, want %q", failure, c.refusal)
				}
				return
			}
			got := [3]string{beneath(top, req.Writable), beneath(top, req.Protected), beneath(top, req.Hidden)}
			if want := [3]string{c.writable, c.protected, c.hidden}; got != want {
				t.Errorf("writable, protected and hidden are\n%q, want\n%q", got, want)
			}
		})
	}
}

// An earlier run can close a folder, and the next one open it again with chmod.
func TestAClosedFolderIsProtectedWhole(t *testing.T) {
	top := grow(t, "root/.git/hooks/")
	if err := os.Chmod(top+"/root/.git", 0); err != nil {
		t.Fatal(err)
	}
	if req, failure := resolveIn(top, Spec{}); failure != nil || beneath(top, req.Protected) != "root/.git" {
		t.Errorf("got %+v, %+v", req, failure)
	}
}

func TestAPathThatTheDiskSpellsOtherwiseIsRefused(t *testing.T) {
	dir := testenv.TempDir(t)
	for _, name := range []string{"right", "WRONG"} {
		if err := os.Mkdir(dir+"/"+name, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	spell := strings.NewReplacer("/WRONG", "/wrong").Replace
	for _, name := range []string{dir + "/right", dir + "/WRONG"} {
		for _, spec := range []Spec{{Root: name}, {Write: []string{name}}, {Hide: []string{name}}, {Protect: []string{name + "/missing"}}, {PolicyFiles: []string{name + "/policy"}}} {
			spec.Root = cmp.Or(spec.Root, dir)
			if failure := checkSpelling(&Request{Spec: spec}, spell); (failure != nil) != (spell(name) != name) {
				t.Errorf("%+v: got %+v", spec, failure)
			}
		}
	}
}

func TestMissingHooksAreDeclaredAndWatched(t *testing.T) {
	top := grow(t, "root/.git/config", "root/.git/modules/a/b/HEAD", "root/.git/modules/a/b/config", "root/.git/modules/a/b/hooks/")
	req, failure := resolveIn(top, Spec{})
	if failure != nil || !slices.Contains(req.Unsupported, plan.ProtectGit) || !slices.Contains(req.GitFolders, top+"/root/.git") {
		t.Fatalf("got %+v, %+v", req, failure)
	}
}
