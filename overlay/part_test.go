//go:build linux || darwin

package overlay_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/overlay"
)

// eachMethod is eachWay on one backend, for what does not depend on it.
func eachMethod(t *testing.T, test func(*testing.T, way)) {
	backend := needs.AnyBackend(t)
	for name, choice := range map[string]string{"default": "", "copy": "copy"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("CONFINE_OVERLAY", choice)
			test(t, way{backend: backend})
		})
	}
}

func (s scene) applyPaths(paths ...string) {
	s.Helper()
	_, err := overlay.ApplyPaths(s.Context(), s.dir, paths)
	s.must(err)
}

func (s scene) left() (paths []string) {
	s.Helper()
	changes, err := overlay.Changes(s.dir)
	s.must(err)
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	return paths
}

func TestApplyPathsLeavesTheRest(t *testing.T) {
	eachMethod(t, func(t *testing.T, w way) {
		for name, row := range map[string]struct{ chosen, rest, paths, left string }{
			"a file":                 {"echo 1 >>tool", "echo 1 >tool2; rm gone", "./tool", "gone tool2"},
			"a folder":               {"echo 1 >sub/new; rm -r sub/deep", "rm gone", "sub/", "gone"},
			"in a new folder":        {"mkdir -p a/b; echo 1 >a/b/c", "echo 1 >a/d", "a/b/c", "a/d"},
			"in a read-only folder":  {"mkdir a; echo 1 >a/b; chmod 555 a", "chmod 755 a; echo 1 >a/c; chmod 555 a", "a/b", "a/c"},
			"in what was a file":     {"rm tool; mkdir tool; echo 1 >tool/a", "echo 1 >tool/b", "tool/a", "tool/b"},
			"in a deleted folder":    {"rm sub/file", "rm -r sub", "sub/file", "sub sub/deep sub/deep/file"},
			"in a replaced folder":   {"echo 1 >sub/new", "rm -r sub; mkdir sub; echo 1 >sub/new", "sub/new", "sub/deep sub/deep/file sub/file"},
			"not the folder's mode":  {"echo 1 >sub/new", "chmod 700 sub", "sub/new", "sub"},
			"a closed folder, whole": {"mkdir a; echo 1 >a/b; chmod 0 a", "rm gone", "a", "gone"},
		} {
			t.Run(name, func(t *testing.T) {
				s := newScene(t, w)
				const later = "echo 2 >>text"
				script := row.chosen + ";" + row.rest
				part, whole := s.direct(row.chosen), s.direct(script+";"+later)
				s.run(script)
				s.applyPaths(row.paths)
				s.same(s.root, part)
				s.run("true")
				if left := strings.Join(s.left(), " "); left != row.left {
					t.Errorf("left: %s", left)
				}
				s.run(later)
				s.apply()
				s.same(s.root, whole)
			})
		}
	})
}

func TestApplyPathsChecksFirst(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.run("echo 1 >>tool; echo 1 >>text; touch gone; mkdir a; touch a/b a/c; chmod 0 a")
		s.edit("echo 2 >>text")
		before := s.snapshot(s.root)
		for _, other := range []string{"", "too", "gone", "sub", "missing", "..", "../tool", "/tool", s.outside, "a/b", "text"} {
			_, err := overlay.ApplyPaths(t.Context(), s.dir, []string{"tool", other})
			if err == nil || errors.Is(err, overlay.ErrConflict) != (other == "text") {
				t.Errorf("%q: %v", other, err)
			}
		}
		if _, err := overlay.ApplyPaths(t.Context(), s.dir, nil); err == nil {
			t.Error("no paths were accepted")
		}
		s.same(s.root, before)
		s.applyPaths(s.root + "/tool")
		if got := s.snapshot(s.root)["tool"]; got == before["tool"] {
			t.Errorf("tool is still %s", got)
		}
		s.refusesToApply()
	})
}

func TestWorkGoesOnAfterApplyPaths(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		const first = "echo 1 >>tool; echo 1 >>text; rm gone; rm -r sub/deep; mkdir a; echo 1 >a/b; echo 1 >rest"
		const user, second = "echo 2 >>tool; mkdir sub/deep; echo 2 >sub/deep/mine", "echo 3 >>text; echo 3 >gone; rm -r a"
		want := s.direct(first + ";" + user + ";" + second)
		s.run(first)
		s.applyPaths("tool", "text", "gone", "sub", "a")
		s.edit(user)
		if got := s.run(second + "; tail -n 1 tool"); got != map[bool]string{true: "1\n", false: "2\n"}[w.copy] {
			t.Errorf("the second run read %q", got)
		}
		s.apply()
		s.same(s.root, want)
	})
}

func (s scene) applyPathsCrashingAt(point int, paths []string) (crashed bool) {
	ctx := &crashing{s.Context(), point}
	defer func() {
		if cause := recover(); cause != nil && cause != ctx {
			panic(cause)
		}
	}()
	crashed = true
	_, err := overlay.ApplyPaths(ctx, s.dir, paths)
	s.must(err)
	return false
}

func TestApplyPathsFinishesAfterACrash(t *testing.T) {
	eachMethod(t, func(t *testing.T, w way) {
		const chosen, rest = "rm -r sub/deep; echo 1 >sub/deep; mkdir a; echo 1 >a/b", "; echo 1 >a/c; rm gone"
		paths := []string{"sub", "a/b"}
		first := newScene(t, w)
		part, whole := first.direct(chosen), first.direct(chosen+rest)
		for point := 1; ; point++ {
			s := newScene(t, w)
			s.run(chosen + rest)
			if !s.applyPathsCrashingAt(point, paths) {
				if point < 10 {
					t.Errorf("only %d points were tried", point)
				}
				return
			}
			if _, err := overlay.ApplyPaths(t.Context(), s.dir, []string{"gone"}); err == nil || !strings.Contains(err.Error(), `"sub" "a/b"`) {
				t.Errorf("other paths: %v", err)
			}
			if point%2 == 0 {
				s.applyPaths(paths...)
				s.same(s.root, part)
			}
			s.apply()
			s.same(s.root, whole)
		}
	})
}

func TestApplyingInPartsEqualsADirectRun(t *testing.T) {
	seeds := uint64(2)
	if testenv.Full {
		seeds = 10
	}
	eachWay(t, func(t *testing.T, w way) {
		for seed := range seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				s, random := newScene(t, w), rand.New(rand.NewPCG(seed, 1))
				s.edit(randomScript(random, 20, "700", "755"))
				var scripts []string
				for range 3 {
					scripts = append(scripts, randomScript(random, 20, "700", "751", "777"))
				}
				want := s.direct(strings.Join(scripts, "\n"))
				for _, script := range scripts {
					s.run(script)
					left := s.left()
					if len(left) == 0 {
						continue
					}
					chosen, before := left[random.IntN(len(left))], s.snapshot(s.root)
					t.Log(script, "\napply ", chosen)
					s.applyPaths(chosen)
					after := s.snapshot(s.root)
					for _, name := range slices.Concat(left, slices.Collect(maps.Keys(before))) {
						related := chosen == "." || strings.HasPrefix(name+"/", chosen+"/") || strings.HasPrefix(chosen, name+"/")
						if !related && before[name] != after[name] {
							t.Errorf("%q changed too", name)
						}
					}
				}
				s.apply()
				s.same(s.root, want)
			})
		}
	})
}
