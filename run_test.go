package confine_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestMain(m *testing.M) { os.Exit(testenv.MainAlsoAsUser(m)) }

func shell(t testing.TB, backend confine.Backend, script string, args ...string) confine.Command {
	return confine.Command{Args: append([]string{"/bin/sh", "-c", script, "sh"}, args...), Root: testenv.TempDir(t), Backend: backend}
}

func exists(parts ...string) bool {
	_, err := os.Lstat(filepath.Join(parts...))
	return err == nil
}

func TestBadRequestsNameTheirCauseAndRunNothing(t *testing.T) {
	needs.AnyBackend(t)
	for cause, spoil := range map[string]func(*confine.Command){
		"no command":      func(c *confine.Command) { c.Args = nil },
		"no root":         func(c *confine.Command) { c.Root = "" },
		"does not exist":  func(c *confine.Command) { c.Root += "/missing" },
		"not a folder":    func(c *confine.Command) { c.Root = "/bin/sh" },
		"system itself":   func(c *confine.Command) { c.Root = "/" },
		"working folder":  func(c *confine.Command) { c.Dir = "missing" },
		"NUL":             func(c *confine.Command) { c.Args = append(c.Args, "a\x00b") },
		"KEY=value":       func(c *confine.Command) { c.Env = []string{"NAME"} },
		"unknown backend": func(c *confine.Command) { c.Backend = "none" },
		"MaxProcs":        func(c *confine.Command) { c.Limits.MaxProcs = -1 },
		"Timeout":         func(c *confine.Command) { c.Limits.Timeout = -1 },
		"read scope":      func(c *confine.Command) { c.Policy.ReadScope = "all" },
		"observation":     func(c *confine.Command) { c.Policy.Observe = "some" },
		"70000":           func(c *confine.Command) { c.Policy.Publish = []int{70000} },
		"a b":             func(c *confine.Command) { c.Policy.AllowHosts = []string{"a b"} },
		"is empty":        func(c *confine.Command) { c.Policy.Write = []string{""} },
		"../up":           func(c *confine.Command) { c.Policy.Scratch, c.Policy.HomeFiles = true, map[string]string{"../up": ""} },
		"not writable": func(c *confine.Command) {
			c.Root += "/frozen"
			_ = os.Mkdir(c.Root, 0o555)
		},
	} {
		cmd := shell(t, "", `: > "$1/marker"`)
		root := cmd.Root
		cmd.Args = append(cmd.Args, root)
		spoil(&cmd)
		res := confine.Run(t.Context(), cmd)
		if res.Status != confine.StatusError || res.Reason.Code != confine.ReasonInvalid || !strings.Contains(res.Reason.Message, cause) ||
			res.Started || exists(root, "marker") {
			t.Errorf("%s: %s, %+v", cause, res.Status, res.Reason)
		}
	}
}

func TestEachSetUpStepThatFailsStopsTheRun(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		if backend == confine.BackendUserspace {
			testenv.Skip(t, "its steps are sandbox-exec's")
		}
		cmd := shell(t, backend, ": > marker")
		cmd.Policy.Protect = []string{cmd.Root + "/a/b"}
		if err := os.MkdirAll(cmd.Policy.Protect[0], 0o755); err != nil || backend == confine.BackendLandlock {
			cmd.Policy.Protect = nil
		}
		for step := 1; step < 2000; step++ {
			res := extended.Run(t.Context(), cmd, engine.Options{Handicap: plan.Handicap{FailStep: step}})
			if res.Status == confine.StatusOK && exists(cmd.Root, "marker") {
				t.Logf("%d steps", step-1)
				if step < 20 {
					t.Errorf("the run went ahead although step %d failed", step)
				}
				// A step whose failure is ignored would look like the end of the list.
				for later := step + 1; later < step+40; later++ {
					if res := extended.Run(t.Context(), cmd, engine.Options{Handicap: plan.Handicap{FailStep: later}}); res.Status != confine.StatusOK {
						t.Fatalf("the failure of step %d was ignored, as step %d exists", step, later)
					}
				}
				return
			}
			if res.Status != confine.StatusError || res.Reason.Code != confine.ReasonSetup || res.Started || exists(cmd.Root, "marker") {
				t.Fatalf("step %d: %s, %+v, started %t, marker %t", step, res.Status, res.Reason, res.Started, exists(cmd.Root, "marker"))
			}
		}
		t.Error("the run never succeeded")
	})
}

type stream func([]byte) (int, error)

func (s stream) Read(data []byte) (int, error)  { return s(data) }
func (s stream) Write(data []byte) (int, error) { return s(data) }

func TestTheCallersStreamsCannotBreakRun(t *testing.T) {
	backend := needs.AnyBackend(t)
	release := make(chan struct{})
	defer close(release)
	faults := map[string]stream{
		"panics": func([]byte) (int, error) { panic("the caller's fault") },
		"exits":  func([]byte) (int, error) { runtime.Goexit(); return 0, nil },
		"fails":  func([]byte) (int, error) { return 0, errors.New("the caller's fault") },
		"blocks": func([]byte) (int, error) { <-release; return 0, io.EOF },
	}
	for name, fault := range faults {
		for _, reading := range []bool{true, false} {
			cmd := shell(t, backend, "echo out; cat; sleep 20")
			cmd.Limits.Timeout = 10 * time.Second
			if name == "blocks" {
				cmd.Limits.Timeout = 300 * time.Millisecond
			}
			if reading {
				cmd.Stdin = fault
			} else {
				cmd.Stdout = fault
			}
			began := time.Now()
			res := confine.Run(t.Context(), cmd)
			right := res.Status == confine.StatusError && res.Reason.Code == confine.ReasonInternal
			if name == "blocks" {
				right = res.Status == confine.StatusTimeout
			}
			if !right || !res.Started || time.Since(began) > 8*time.Second {
				t.Errorf("a stream that %s (reader: %t): %s, %+v after %v", name, reading, res.Status, res.Reason, time.Since(began))
			}
		}
	}
	cmd := shell(t, backend, "echo done")
	cmd.Stdin = faults["blocks"]
	if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusOK || string(res.Stdout) != "done\n" {
		t.Errorf("with an input that is never needed: %s, %q", res.Status, res.Stdout)
	}
}

func TestAnEndedContextRunsNothing(t *testing.T) {
	needs.AnyBackend(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	cmd := shell(t, "", ": > marker")
	if res := confine.Run(ctx, cmd); res.Status != confine.StatusError || res.Reason.Code != confine.ReasonCanceled || res.Started || exists(cmd.Root, "marker") {
		t.Errorf("got %s, %+v", res.Status, res.Reason)
	}
}

func TestWithoutTracingTheErrorTextDecides(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	outside := testenv.TempDir(t)
	untraceable := engine.Options{Handicap: plan.Handicap{NoTracing: true}}
	for script, want := range map[string]confine.Status{
		`touch "$1/x"; exit 0`:                                            confine.StatusBlocked,
		`touch "$1/x" 2>/dev/null; exit 0`:                                confine.StatusOK,
		`printf 'Read-only fi' >&2; sleep 0.05; printf 'le system\n' >&2`: confine.StatusBlocked,
		`echo broken >&2; exit 3`:                                         confine.StatusNonzero,
	} {
		res := extended.Run(t.Context(), shell(t, "", script, outside), untraceable)
		if res.Status != want || res.DenialSource != confine.SourceStderr || !slices.Contains(res.Unsupported, confine.FeatureDenialReports) || exists(outside, "x") {
			t.Errorf("%s: %s by %s, unsupported %v", script, res.Status, res.DenialSource, res.Unsupported)
		}
	}
}

func TestUsageCoversOrphansThatWereKilled(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		// The orphan says when it has used 0.3 s by its own account, and is then killed with the run.
		const orphan = `while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ < /proc/self/stat; do
			[ $((u+s)) -ge 30 ] && : > busy; i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done; done`
		res := confine.Run(t.Context(), shell(t, backend, `(sh -c "$1" &); until [ -e busy ]; do sleep 0.1; done`, orphan))
		if u := res.Usage; res.Status != confine.StatusOK || u.CPUMs < 290 || u.WallMs < 290 || u.PeakMemoryBytes < 1<<18 {
			t.Errorf("%s: %+v", res.Status, u)
		}
	})
}

func TestExplainShowsWhatRunWouldDo(t *testing.T) {
	cmd := shell(t, needs.AnyBackend(t), ": > marker; env")
	cmd.Policy.Write, cmd.Env = []string{testenv.TempDir(t)}, []string{"LANG=C", "EXTRA=1"}
	e := confine.Explain(t.Context(), cmd)
	if exists(cmd.Root, "marker") || e.Reason != nil || e.Limits.Timeout != time.Minute || e.Limits.MaxMemory != confine.Unlimited {
		t.Errorf("got %+v", e)
	}
	if !slices.Contains(e.Rules, confine.Rule{Kind: confine.RuleWrite, Path: cmd.Policy.Write[0], Given: cmd.Policy.Write[0]}) {
		t.Errorf("rules %+v", e.Rules)
	}
	seen := strings.Fields(string(confine.Run(t.Context(), cmd).Stdout))
	if len(e.Env) != 6 || slices.ContainsFunc(e.Env, func(pair string) bool { return !slices.Contains(seen, pair) }) {
		t.Errorf("explained %v, and the command saw %v", e.Env, seen)
	}
}
