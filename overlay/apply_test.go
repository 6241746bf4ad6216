//go:build linux || darwin

package overlay_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/overlay"
)

// edit is the user at work in the real root.
func (s scene) edit(script string) {
	s.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = s.root, append(os.Environ(), "OUTSIDE="+s.outside)
	if out, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("%s: %v: %s", script, err, out)
	}
}

func (s scene) refusesToApply() {
	s.Helper()
	root, outside := s.snapshot(s.root), s.snapshot(s.outside)
	if _, err := overlay.Apply(s.Context(), s.dir); !errors.Is(err, overlay.ErrConflict) {
		s.Errorf("got %v, want a conflict", err)
	}
	s.same(s.root, root)
	s.same(s.outside, outside)
	if !strings.Contains(s.show(), "# conflict: ") {
		s.Errorf("no conflict is shown:\n%s", s.show())
	}
}

func TestApplyRefusesARootThatHasChanged(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		for name, row := range map[string]struct{ command, user string }{
			"edited":                   {"echo 1 >>tool", "echo 2 >>tool"},
			"same size and time":       {"echo 1 >>tool", "cp -p tool $OUTSIDE/t; echo TOOL >tool; touch -r $OUTSIDE/t tool"},
			"deleted":                  {"echo 1 >>tool", "rm tool"},
			"mode":                     {"echo 1 >>tool", "chmod 600 tool"},
			"edited, to be deleted":    {"rm tool", "echo 2 >>tool"},
			"added twice":              {"echo 1 >new", "echo 2 >new"},
			"added to a doomed folder": {"rm -r sub", "echo 2 >sub/deep/new"},
			"file is now a link":       {"echo 1 >>tool", "ln -sf $OUTSIDE/file tool"},
			"file is now a FIFO":       {"echo 1 >>tool", "rm tool; mkfifo tool"},
			"folder leads outside":     {"echo 1 >sub/new", "rm -r sub; ln -s $OUTSIDE sub"},
			"folder leads elsewhere":   {"echo 1 >sub/new", "mv sub other; ln -s other sub"},
		} {
			t.Run(name, func(t *testing.T) {
				s := newScene(t, w)
				s.run("echo first >a; " + row.command)
				s.edit(row.user)
				s.refusesToApply()
				s.run("true") // Another run does not make the conflict go away.
				s.refusesToApply()
			})
		}
	})
}

func TestApplyKeepsTheUsersOtherWork(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		const command, user = "echo 1 >>tool; touch gone; echo 1 >sub/one", "echo 2 >>gone; rm text; echo 2 >sub/two; touch tool; chmod 750 sub"
		want := s.direct(command + ";" + user)
		s.run(command)
		s.edit(user)
		s.run("true")
		s.apply()
		s.same(s.root, want)
	})
}

// during runs a script, and calls meanwhile before the run ends.
func (s scene) during(script string, meanwhile func()) {
	cmd := s.command(script + "; echo; read _ || true")
	stdin, release := io.Pipe()
	progress, stdout := io.Pipe()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	done := make(chan confine.Result, 1)
	go func() {
		done <- overlay.Run(s.Context(), cmd, s.dir)
		stdout.Close()
	}()
	if _, err := bufio.NewReader(progress).ReadByte(); err == nil {
		time.Sleep(20 * time.Millisecond) // File times are coarse.
		meanwhile()
	}
	release.Close()
	if result := <-done; result.Status != confine.StatusOK {
		s.Fatalf("%s %s", result.Status, result.Stderr)
	}
}

func TestEditsDuringTheRun(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.during("echo 1 >>tool", func() {
			s.edit("echo 2 >>tool")
			if err := overlay.Discard(s.dir); err == nil || !strings.Contains(err.Error(), "in use") {
				t.Errorf("discard during the run: %v", err)
			}
		})
		s.refusesToApply()

		s = newScene(t, w)
		const user = "echo 2 >>text; rm gone; echo 2 >sub/new"
		want := s.direct("echo 1 >>tool;" + user)
		s.during("echo 1 >>tool", func() { s.edit(user) })
		s.apply()
		s.same(s.root, want)
	})
}

func TestApplyRefusesAlteredLayerOrMovedRoot(t *testing.T) {
	s := newScene(t, way{backend: needs.AnyBackend(t)})
	before := s.snapshot(s.root)
	s.run("echo 1 >new")
	s.must(os.WriteFile(s.dir+"/layer/new", []byte("2\n"), 0o600))
	if _, err := overlay.Apply(t.Context(), s.dir); err == nil {
		t.Error("an altered layer was applied")
	}
	s.same(s.root, before)

	outside := s.snapshot(s.outside)
	s.must(os.WriteFile(s.dir+"/layer/new", []byte("1\n"), 0o600), os.Rename(s.root, s.root+"2"), os.Symlink(s.outside, s.root))
	if _, err := overlay.Apply(t.Context(), s.dir); err == nil {
		t.Error("a link in the root's place was followed")
	}
	s.same(s.outside, outside)
}

func TestHostileLeavings(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.edit("ln -s $OUTSIDE out; ln -s $OUTSIDE/file outfile")
		outside := s.snapshot(s.outside)
		s.run(`rm out outfile; mkdir out; echo inside >out/file; echo inside >outfile
			rm -r sub; ln -s "$OUTSIDE" sub; ln -sf "$OUTSIDE/file" text; rm tool; mkfifo tool pipe
			dd if=/dev/null of=huge bs=1 seek=1000000000 2>/dev/null
			dd if=/dev/urandom of=many bs=1024 count=1024 2>/dev/null; for i in 1 2 3 4 5 6 7 8; do ln many many$i; done
			ln -s "$OUTSIDE/file" overlay.json`)
		shown := s.show()
		for _, want := range []string{"# warning: sub: this link may lead out", "# dropped: pipe: a special file", "too large to show"} {
			if !strings.Contains(shown, want) {
				t.Errorf("no %q in\n%s", want, shown)
			}
		}
		if strings.Contains(shown, "outside\n+") || strings.Contains(shown, "\n+outside\n") || strings.Contains(shown, "\n-outside\n") {
			t.Errorf("a link was read through:\n%s", shown)
		}
		s.apply()
		s.same(s.outside, outside)
		stat := func(name string) *syscall.Stat_t {
			info, err := os.Lstat(s.root + "/" + name)
			if err != nil {
				return nil
			}
			return info.Sys().(*syscall.Stat_t)
		}
		if stat("pipe") != nil || stat("tool") != nil {
			t.Error("a FIFO was applied")
		}
		if huge := stat("huge"); huge.Size != 1e9 || huge.Blocks > 1024 {
			t.Errorf("the sparse file has %d bytes in %d blocks", huge.Size, huge.Blocks)
		}
		if stat("many").Nlink != 9 {
			t.Error("hard links became copies")
		}
	})
}

func TestEndlessDepthIsRefusedAndCanBeDiscarded(t *testing.T) {
	s := newScene(t, way{backend: needs.AnyBackend(t)})
	result := overlay.Run(t.Context(), s.command("mkdir -p "+strings.Repeat("d/", 300)), s.dir)
	if _, err := overlay.Apply(t.Context(), s.dir); err == nil || len(result.Warnings) != 1 {
		t.Errorf("apply: %v; warnings: %q", err, result.Warnings)
	}
	s.must(overlay.Discard(s.dir))
}

// The sandbox refuses these bits, so the test sets them in the layer as a flaw would.
func TestSetuidIsDropped(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.during("echo x >new", func() { s.must(os.Chmod(s.dir+"/layer/new", 0o755|os.ModeSetuid|os.ModeSetgid)) })
		changes := s.apply()
		if got := s.snapshot(s.root)["new"]; got != `-rwxr-xr-x "x\n"` || changes[0].Dropped == "" {
			t.Errorf("got %s, %+v", got, changes)
		}
	})
}

// crashing stops an apply dead, with no tidying, at one of the points where it looks at its context.
type crashing struct {
	context.Context
	left int
}

func (c *crashing) Err() error {
	c.left--
	if c.left < 0 {
		panic(c)
	}
	return nil
}

func (s scene) applyCrashingAt(point int) (crashed bool) {
	ctx := &crashing{s.Context(), point}
	defer func() {
		if cause := recover(); cause != nil && cause != ctx {
			panic(cause)
		}
	}()
	crashed = true
	_, err := overlay.Apply(ctx, s.dir)
	s.must(err)
	return false
}

func TestApplyFinishesAfterACrash(t *testing.T) {
	w := way{backend: needs.AnyBackend(t)}
	const script = "chmod 755 sub/deep;" + everyKind
	for point, crashed := 0, true; crashed; point++ {
		s := newScene(t, w)
		s.edit("chmod 555 sub/deep")
		want := s.direct(script)
		s.run(script)
		crashed = s.applyCrashingAt(point)
		if !crashed && point < 20 {
			t.Errorf("only %d points were tried", point)
		}
		s.apply()
		s.same(s.root, want)
	}
}

// randomScript works on so few names that its steps collide. A step that fails, fails in both runs.
func randomScript(random *rand.Rand, steps int, modes ...string) string {
	path := func() string {
		parts := make([]string, 1+random.IntN(3)*random.IntN(2))
		for i := range parts {
			parts[i] = []string{"a", "b", "sub", "'c d'", "text"}[random.IntN(5)]
		}
		return strings.Join(parts, "/")
	}
	script := "set +e; exec 2>/dev/null\n"
	for i := range steps {
		p, q := path(), path()
		script += []string{
			fmt.Sprintf("echo %d >%s", i, p), fmt.Sprintf("echo %d >>%s", i, p), fmt.Sprintf(`printf '\0%d' >%s`, i, p),
			"mkdir -p " + p, "mkdir -p " + p, "rm -rf " + p, "rm -rf " + p + "; mkdir " + p, "touch " + p,
			fmt.Sprintf("test -e %s || test -L %[1]s || mv %s %[1]s", q, p),
			fmt.Sprintf("test -f %s && test ! -d %s && mv -f %[1]s %[2]s", p, q),
			fmt.Sprintf("ln -s %s %s", p, q),
			fmt.Sprintf("chmod %s %s", modes[random.IntN(len(modes))], p),
		}[random.IntN(12)] + "\n"
	}
	return script + "true"
}

func TestOverlayThenApplyEqualsADirectRun(t *testing.T) {
	seeds := uint64(5)
	if testenv.Full {
		seeds = 25
	}
	if text := os.Getenv("CONFINE_TEST_SEEDS"); text != "" {
		if _, err := fmt.Sscan(text, &seeds); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Tool(t, "mv")
	eachWay(t, func(t *testing.T, w way) {
		for seed := range seeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				s, random := newScene(t, w), rand.New(rand.NewPCG(seed, 0))
				s.edit(randomScript(random, 20, "700", "755"))
				first, second := randomScript(random, 25, "700", "751", "777"), randomScript(random, 10, "700", "775")
				t.Log(first, "\n", second)
				before, want := s.snapshot(s.root), s.direct(first+"\n"+second)
				s.run(first)
				s.run(second)
				s.same(s.root, before)
				s.apply()
				s.same(s.root, want)
			})
		}
	})
}
