package confine_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// openSlowToEnd returns a session that takes a while to clean up.
func openSlowToEnd(t *testing.T, cmd confine.Command) *extended.Session {
	s := extended.OpenWith(t.Context(), cmd, func(ctx context.Context, cmd confine.Command, opts engine.Options) confine.Result {
		defer time.Sleep(300 * time.Millisecond)
		return extended.Run(ctx, cmd, opts)
	})
	t.Cleanup(func() { _ = s.Close() }) // It reports a lost helper.
	return s
}

func isDone(s *extended.Session) bool {
	select {
	case <-s.Done():
		return true
	default:
		return false
	}
}

func TestACommandThatEndsWithItsSessionReturnsAfterIt(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		base := confine.Command{Root: testenv.TempDir(t), Backend: backend}
		t.Run("limit", func(t *testing.T) {
			base := base
			base.Limits.MaxCPU = 100 * time.Millisecond
			s := openSlowToEnd(t, base)
			if res := s.Session.Run(t.Context(), script(`while :; do :; done`)); !reports(res, confine.OpLimit, "maxCpu") || !isDone(s) {
				t.Errorf("%s, %+v, done: %t", res.Status, res.Denials, isDone(s))
			}
		})
		t.Run("the helper dies during it", func(t *testing.T) {
			s, cmd := openSlowToEnd(t, base), script(`sleep 60`)
			helper := launcherPid(t, backend)
			cmd.OnEvent = func(e confine.Event) {
				if e.Type == confine.EventStarted {
					_ = unix.Kill(helper, unix.SIGKILL) // The result shows it.
				}
			}
			if res := s.Session.Run(t.Context(), cmd); res.Status != confine.StatusError || !isDone(s) {
				t.Errorf("%s, %+v, done: %t", res.Status, res.Reason, isDone(s))
			}
		})
		t.Run("the helper dies before it", func(t *testing.T) {
			s := openSlowToEnd(t, base)
			noError(t, unix.Kill(launcherPid(t, backend), unix.SIGKILL))
			res := s.Session.Run(t.Context(), script(`: > marker`))
			if res.Started || !strings.Contains(res.Reason.Message, "the session has ended") || !isDone(s) || exists(base.Root, "marker") {
				t.Errorf("%s, %+v, done: %t", res.Status, res.Reason, isDone(s))
			}
		})
	})
}

// The inner session could not tell its commands apart, so it would report no denial and a time-out would miss processes.
func TestASessionInsideAnotherRunsNothing(t *testing.T) {
	const inside = "CONFINE_TEST_INNER_ROOT"
	if root := os.Getenv(inside); root != "" {
		res := open(t, confine.Command{Root: root, Backend: confine.BackendLandlock}).Run(t.Context(), script(`: > marker`))
		t.Logf("inner: %s, %+v", res.Status, res.Reason)
		return
	}
	if !testenv.AsUser(t) { // Root's inner sandbox would lack openat2.
		return
	}
	needs.Backend(t, confine.BackendNamespace)
	needs.Backend(t, confine.BackendLandlock)
	self, err := os.Executable()
	noError(t, err)
	root := testenv.TempDir(t)
	noError(t, os.Mkdir(root+"/inner", 0o755))
	cmd := confine.Command{
		Args: []string{self, "-test.v", "-test.run=^" + t.Name() + "$"}, Env: []string{inside + "=" + root + "/inner"},
		Root: root, Backend: confine.BackendNamespace, Policy: confine.Policy{Observe: confine.ObserveOff, Read: []string{self}},
	}
	if res := open(t, cmd).Run(t.Context(), cmd); !strings.Contains(string(res.Stdout), "inside another") || exists(root, "inner/marker") {
		t.Errorf("in a session: %+v\n%s%s", res.Reason, res.Stdout, res.Stderr)
	}
	if res := confine.Run(t.Context(), cmd); !exists(root, "inner/marker") {
		t.Errorf("in a run: %+v\n%s%s", res.Reason, res.Stdout, res.Stderr)
	}
}
