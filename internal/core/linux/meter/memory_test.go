//go:build linux && (amd64 || arm64)

package meter

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/confine/confine/internal/core/plan"
)

// fakeProcess maps some KiB, is charged for a part of them, and has some left after it is read.
func fakeProcess(t *testing.T, mapped, charged, left int64) process {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"smaps_rollup": fmt.Sprintf("[rollup]\nPss_Anon: %d kB\nAnonymous: %d kB\n", charged, mapped),
		"status":       fmt.Sprintf("Name: fake\nRssAnon: %d kB\n", left),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return process{dir: dir, bound: mapped << 10}
}

func TestEachPageCountsOnceThoughItIsFreedDuringASample(t *testing.T) {
	for name, c := range map[string]struct {
		first, second process
		want          int64
	}{
		"steady, in common":      {fakeProcess(t, 100, 50, 100), fakeProcess(t, 100, 50, 100), 100},
		"its own pages freed":    {fakeProcess(t, 100, 100, 0), fakeProcess(t, 100, 100, 100), 200},
		"common pages passed on": {fakeProcess(t, 100, 50, 0), fakeProcess(t, 100, 100, 100), 100},
		"some of each":           {fakeProcess(t, 160, 110, 0), fakeProcess(t, 100, 100, 100), 160},
	} {
		if got, _ := new(Watch).shares([]process{c.first, c.second}); got != c.want<<10 {
			t.Errorf("%s: counted %d KiB, want %d", name, got>>10, c.want)
		}
	}
}

func TestALimitEndsTheRunOnceAndOnlyWhenPassed(t *testing.T) {
	calls := 0
	w := Watch{Limits: plan.Limits{Memory: 100}, Exceeded: func(plan.Feature) { calls++ }}
	for _, step := range []struct{ used, calls int }{{100, 0}, {101, 1}, {300, 1}, {5, 1}} {
		w.note(int64(step.used))
		if calls != step.calls {
			t.Errorf("after %d bytes the run was ended %d times", step.used, calls)
		}
	}
	if w.peak != 300 {
		t.Errorf("the peak is %d", w.peak)
	}
}
