//go:build unix

package service_test

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// spread calls do n times, from width goroutines.
func spread(n, width int, do func()) {
	var left atomic.Int64
	var group sync.WaitGroup
	left.Store(int64(n))
	for range width {
		group.Go(func() {
			for left.Add(-1) >= 0 {
				do()
			}
		})
	}
	group.Wait()
}

// BenchmarkQueue runs b.N commands through the library, each in a fresh root,
// and then through HTTP and the queue, from the first POST to the last stored
// result. The command does nothing, which is the queue's worst case.
func BenchmarkQueue(b *testing.B) {
	needs.AnyBackend(b)
	width, args := 2*runtime.NumCPU(), []string{"true"}
	m, roots := newMachine(b), testenv.TempDir(b)
	s := m.serve("--jobs", strconv.Itoa(min(width, 64)), "--backlog", strconv.Itoa(b.N))
	q := m.openQueue(s)

	began := time.Now()
	spread(b.N, width, func() {
		root := must(os.MkdirTemp(roots, ""))
		result := confine.Run(b.Context(), confine.Command{Args: args, Root: root, Policy: confine.Policy{ReadScope: confine.ReadSystem}})
		if err := os.Remove(root); err != nil || result.Status != confine.StatusOK {
			b.Errorf("%+v, %v", result, err)
		}
	})
	library := time.Since(began)

	b.ResetTimer()
	spread(b.N, width, func() {
		if code, text, err := s.try("POST /v1/jobs", object{"args": args}); code != 202 {
			b.Errorf("%d %s, %v", code, text, err)
		}
	})
	for !b.Failed() && must(q.Count(b.Context())).Done < uint64(b.N) {
		time.Sleep(20 * time.Millisecond)
	}
	b.StopTimer()
	if !s.hasMetric(`confined_job_seconds_count{outcome="ok"} ` + strconv.Itoa(b.N)) {
		b.Error("not every job ran once and succeeded")
	}
	b.ReportMetric(float64(b.N)/library.Seconds(), "library-runs/s")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "queue-runs/s")
	b.ReportMetric(library.Seconds()/b.Elapsed().Seconds(), "queue/library")
}
