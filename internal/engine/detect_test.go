package engine

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/testenv"
)

// answer is a stand-in for one backend's probe.
type answer func(context.Context) bool

func yes(context.Context) bool { return true }
func no(context.Context) bool  { return false }

// standIn returns a selector whose probes are answers, and a list of the probes made.
func standIn(t *testing.T, first, second answer) (*selector, func() []Backend) {
	t.Helper()
	if len(candidates()) != 2 {
		testenv.Skip(t, "%s does not have two backends to choose from", system)
	}
	var mu sync.Mutex
	var asked []Backend
	s := newSelector()
	s.probe = func(ctx context.Context, name Backend, _ plan.Handicap) finding {
		mu.Lock()
		asked = append(asked, name)
		mu.Unlock()
		if map[Backend]answer{BackendNamespace: first, BackendLandlock: second}[name](ctx) {
			return finding{Support: Support{Backend: name, Available: true}}
		}
		return finding{Support: Support{Backend: name, Reason: &Reason{Code: plan.Unavailable, Message: "the stand-in says no"}}, lasting: true}
	}
	return s, func() []Backend {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(asked)
	}
}

func TestSelectionFallsThroughAndCachesBothAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		first, second answer
		want          Backend
		probes        int
	}{
		"first works":  {yes, yes, BackendNamespace, 1},
		"second works": {no, yes, BackendLandlock, 2},
		"none works":   {no, no, BackendDisabled, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s, asked := standIn(t, c.first, c.second)
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					if got, _ := s.detect(t.Context(), plan.Handicap{}); got != c.want {
						t.Errorf("chose %s, want %s", got, c.want)
					}
				})
			}
			callers.Wait()
			if len(asked()) != c.probes {
				t.Errorf("probed %v, want %d probes", asked(), c.probes)
			}
			s.reset()
			_, _ = s.detect(t.Context(), plan.Handicap{})
			if len(asked()) != 2*c.probes {
				t.Errorf("after a reset, probed %v", asked())
			}
		})
	}
}

func TestAProbeThatHangsOrPanicsIsANoOnlyOnce(t *testing.T) {
	t.Setenv("CONFINE_PROBE_TIMEOUT_MS", "500")
	for name, fault := range map[string]func(){
		"hangs":  func() { <-t.Context().Done() },
		"panics": func() { panic("a probe's fault") },
	} {
		var struck atomic.Bool
		s, _ := standIn(t, func(context.Context) bool {
			if !struck.Swap(true) {
				fault()
			}
			return true
		}, yes)
		for _, want := range []Backend{BackendLandlock, BackendNamespace} {
			if got, _ := s.detect(t.Context(), plan.Handicap{}); got != want {
				t.Errorf("the first probe %s: chose %s, want %s", name, got, want)
			}
		}
	}
}

func TestCallersShareASlowProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, asked := standIn(t, func(probe context.Context) bool { <-probe.Done(); return false }, yes)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { _, _ = s.detect(t.Context(), plan.Handicap{}) })
		}
		callers.Wait()
		if want := []Backend{BackendNamespace, BackendLandlock}; !slices.Equal(asked(), want) {
			t.Errorf("probed %v, want %v", asked(), want)
		}
	})
}

func TestAProbeThatTheCallerEndedIsNotCached(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s, _ := standIn(t, func(probe context.Context) bool { cancel(); return probe.Err() == nil }, no)
	if got, _ := s.detect(ctx, plan.Handicap{}); got != BackendDisabled {
		t.Fatalf("with an ended context, chose %s", got)
	}
	if got, _ := s.detect(t.Context(), plan.Handicap{}); got != BackendNamespace {
		t.Errorf("afterwards, chose %s", got)
	}
}

func touchMarker(t *testing.T) (cmd Command, appeared func() bool) {
	root := testenv.TempDir(t)
	return Command{Spec: resolve.Spec{Args: []string{"/bin/sh", "-c", ": > marker"}, Root: root}}, func() bool {
		_, err := os.Stat(filepath.Join(root, "marker"))
		return err == nil
	}
}

func TestDisabledStartsNothing(t *testing.T) {
	s, _ := standIn(t, no, no)
	_, _ = s.detect(t.Context(), plan.Handicap{})
	cmd, appeared := touchMarker(t)
	forced, bad := cmd, cmd
	forced.Backend, bad.Args = BackendDisabled, nil
	for _, res := range []Result{s.run(t.Context(), cmd, Options{}), s.run(t.Context(), bad, Options{}), Run(t.Context(), forced, Options{})} {
		if res.Status != StatusDisabled || res.Backend != BackendDisabled || res.Started || res.Reason.Code != plan.Unavailable ||
			string(res.Stderr) != res.Reason.Message {
			t.Errorf("got %+v", res)
		}
	}
	time.Sleep(50 * time.Millisecond)
	if appeared() {
		t.Error("the marker appeared")
	}
}

func requireNamespace(t *testing.T) {
	t.Helper()
	if Detect(t.Context(), plan.Handicap{}) != BackendNamespace {
		testenv.Missing(t, string(BackendNamespace), "the namespace backend does not work here")
	}
}

func TestForcingSkipsTheProbeAndARunStandsInForIt(t *testing.T) {
	requireNamespace(t)
	for _, forced := range []Backend{BackendNamespace, ""} {
		s, asked := standIn(t, no, no)
		cmd, appeared := touchMarker(t)
		cmd.Backend = forced
		if res := s.run(t.Context(), cmd, Options{}); res.Status != StatusOK || !appeared() || len(asked()) > 0 {
			t.Errorf("forcing %q: %s, marker %t, probes %v", forced, res.Status, appeared(), asked())
		}
		if got, _ := s.detect(t.Context(), plan.Handicap{}); (got == BackendNamespace) != (forced == "") {
			t.Errorf("after forcing %q, chose %s", forced, got)
		}
	}
}

func TestABadRequestDoesNotMoveToTheNextBackend(t *testing.T) {
	requireNamespace(t)
	s, asked := standIn(t, yes, yes)
	cmd, _ := touchMarker(t)
	cmd.Root += "/missing"
	if res := s.run(t.Context(), cmd, Options{}); res.Status != StatusError || res.Backend != BackendNamespace || slices.Contains(asked(), BackendLandlock) {
		t.Errorf("got %s on %s after probing %v", res.Status, res.Backend, asked())
	}
}
