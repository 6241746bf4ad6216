//go:build linux || darwin

package overlay_test

import (
	"os"
	"slices"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

const (
	gitSetup = `export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t@example.org
		export GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t@example.org; `
	commit = gitSetup + "echo 1 >>tool; git commit -qam second"
	// refresh fails unless git rewrites its index.
	refresh = gitSetup + `index=$(git rev-parse --git-path index); old=$(cksum <$index)
		touch -t 200001010000 text; git status >/dev/null; test "$old" != "$(cksum <$index)"`
	committed = gitSetup + `test "$(git log -1 --format=%s)" = second; test -z "$(git status --porcelain)"; git fsck`
)

func newRepository(t *testing.T, w way, init string) scene {
	testenv.Tool(t, "git")
	s := newScene(t, w)
	s.edit(gitSetup + "git init -q " + init + "; git add .; git commit -qm first")
	return s
}

func TestARefreshedIndexIsNoConflict(t *testing.T) {
	eachMethod(t, func(t *testing.T, w way) {
		for name, init := range map[string]string{
			"plain":          "",
			"SHA-256":        "--object-format=sha256",
			"version 4":      "; git config feature.manyFiles true",
			"extended flags": "; git add gone; git update-index --skip-worktree gone; git add text tool sub; git commit -qm zero; touch other",
		} {
			t.Run(name, func(t *testing.T) {
				s := newRepository(t, w, init)
				s.run(commit)
				s.edit(refresh)
				s.apply()
				s.edit(committed)
			})
		}
		t.Run("during the run", func(t *testing.T) {
			s := newRepository(t, w, "")
			s.during(commit, func() { s.edit(refresh) })
			s.apply()
			s.edit(committed)
		})
		t.Run("between runs", func(t *testing.T) {
			s := newRepository(t, w, "")
			s.run("true")
			s.edit(refresh)
			s.run(commit)
			s.apply()
			s.edit(committed)
		})
		t.Run("in a submodule", func(t *testing.T) {
			s := newRepository(t, w, "; cd sub; git init -q; touch text tool; git add .; git commit -qm first; cd ..; git submodule -q add ./sub sub; git submodule -q absorbgitdirs")
			s.during("cd sub;"+commit, func() { s.edit("cd sub;" + refresh) })
			s.apply()
			s.edit("cd sub; test -f .git;" + committed)
		})
	})
}

func TestWorkInTheRepositoryIsAConflict(t *testing.T) {
	eachMethod(t, func(t *testing.T, w way) {
		for name, user := range map[string]string{
			"add":           "echo 2 >>text; git add text",
			"intent to add": "touch new; git add -N new",
			"mode":          "git update-index --chmod=+x text",
			"flag":          "git update-index --assume-unchanged text",
			"rename":        "git mv gone gonf",
			"commit":        "git commit -q --allow-empty -m mine",
			"damage":        "printf x | dd of=.git/index bs=1 seek=13 conv=notrunc; echo >>.git/index",
		} {
			t.Run(name, func(t *testing.T) {
				s := newRepository(t, w, "")
				s.run(commit)
				s.edit(gitSetup + user)
				s.refusesToApply()
			})
		}
		t.Run("during the run", func(t *testing.T) {
			s := newRepository(t, w, "")
			s.during(commit, func() { s.edit(gitSetup + "git rm -q --cached gone") })
			s.refusesToApply()
			s.run("true")
			s.refusesToApply()
		})
		t.Run("after a commit that stages nothing", func(t *testing.T) {
			s := newRepository(t, w, "")
			s.run(refresh + "; git commit -q --allow-empty -m second")
			s.edit(gitSetup + "git rm -q --cached gone")
			s.refusesToApply()
		})
	})
}

func TestARunThatOnlyRefreshesTheIndexLeavesItAlone(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newRepository(t, w, "")
		s.run(refresh + "; echo 1 >>tool")
		s.edit(gitSetup + "git rm -q --cached gone")
		if left := s.left(); !slices.Equal(left, []string{"tool"}) {
			t.Errorf("changes: %q", left)
		}
		index, err := os.ReadFile(s.root + "/.git/index")
		s.must(err)
		s.applyPaths("tool")
		if now, _ := os.ReadFile(s.root + "/.git/index"); !slices.Equal(now, index) {
			t.Error("the index has changed")
		}
	})
}
