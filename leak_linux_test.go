package confine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// holdings counts what a process and its descendants could leak.
type holdings struct{ descriptors, goroutines, processes, mounts, temporary int }

func entries(folder string) int {
	list, _ := os.ReadDir(folder)
	return len(list)
}

// family returns this process and its descendants, zombies included.
func family() []string {
	pids := []string{fmt.Sprint(os.Getpid())}
	for i := 0; i < len(pids); i++ {
		lists, _ := filepath.Glob("/proc/" + pids[i] + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			pids = append(pids, strings.Fields(string(children))...)
		}
	}
	return pids
}

func count() holdings {
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	h := holdings{goroutines: runtime.NumGoroutine(), processes: len(family()), mounts: strings.Count(string(mounts), "\n"), temporary: entries(os.TempDir())}
	for _, pid := range family() {
		h.descriptors += entries("/proc/" + pid + "/fd")
	}
	return h
}

// settled waits for the counts to stop changing, as sandboxes are torn down after Run returns.
func settled() holdings {
	last := count()
	for steady, tries := 0, 0; steady < 5 && tries < 200; tries++ {
		time.Sleep(50 * time.Millisecond)
		if now := count(); now == last {
			steady++
		} else {
			last, steady = now, 0
		}
	}
	return last
}

func TestManyRunsLeakNothing(t *testing.T) {
	const workers = 16
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		root, outside := testenv.TempDir(t), testenv.TempDir(t)
		t.Setenv("TMPDIR", testenv.TempDir(t))
		runs := func(total int64) {
			var next atomic.Int64
			var all sync.WaitGroup
			for range workers {
				all.Go(func() {
					for i := next.Add(1); i <= total; i = next.Add(1) {
						oneOfEachKind(t, i, confine.Command{Root: root, Backend: backend}, outside)
					}
				})
			}
			all.Wait()
			for _, kind := range []int64{7, 6} { // Two policies leave the same kind of spare sandbox each time.
				time.Sleep(50 * time.Millisecond)
				oneOfEachKind(t, kind, confine.Command{Root: root, Backend: backend}, outside)
			}
		}
		runs(2 * workers)
		before := settled()
		total := int64(200)
		if testenv.Full {
			total = 2000
		}
		runs(total)
		if after := settled(); after != before {
			t.Errorf("before: %+v\nafter:  %+v", before, after)
		}
		confine.ResetCapabilityCache()
		if end := settled(); end.processes != 1 || end.temporary != 0 {
			t.Errorf("after a reset: %+v", end)
		}
	})
}

func oneOfEachKind(t *testing.T, i int64, cmd confine.Command, outside string) {
	ctx, want := t.Context(), confine.StatusOK
	switch i % 8 {
	case 0:
		cmd.Args, cmd.Stdin = []string{"cat"}, strings.NewReader("input")
	case 1:
		cmd.Args, cmd.Policy.Scratch = []string{"sh", "-c", `: > "$HOME/file"; sleep 60 &`}, true
	case 2:
		cmd.Args, want = []string{"touch", outside + "/x"}, confine.StatusBlocked
	case 3:
		cmd.Args, cmd.Limits.Timeout, want = []string{"sleep", "60"}, 5*time.Millisecond, confine.StatusTimeout
	case 4:
		cmd.Args, want = []string{"no-such-program"}, confine.StatusError
	case 5:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(i%400)*100*time.Microsecond) // at every stage of set-up
		defer cancel()
		cmd.Args, want = []string{"sleep", "60"}, confine.StatusError
	case 6:
		cmd.Args, cmd.Limits.MaxMemory, want = []string{"false"}, 1<<30, confine.StatusNonzero
	default:
		cmd.Args = []string{"true"}
	}
	if res := confine.Run(ctx, cmd); res.Status != want {
		t.Errorf("%v: %s, want %s: %+v %v", cmd.Args, res.Status, want, res.Reason, res.Denials)
	}
}
