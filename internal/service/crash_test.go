//go:build unix

package service_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// Three workers share 150 jobs, or 1,000 with the tag full.
// One is killed while it holds a job, and then the server is, while jobs are
// arriving and results are being stored.
func TestKillsLoseNoJobAndDoubleNoResult(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	needs.AnyBackend(t)
	const resumeWithin = 15 * time.Second
	total := 150
	if testenv.Full {
		total = 1000
	}
	m := newMachine(t)
	flags := []string{"--listen", freeAddress(), "--jobs", "0"}
	s := m.serve(flags...)
	hold := m.write("shared/hold", "")
	workerFlags := []string{"--jobs", "2", "--read", m.path("shared")}
	victim := m.worker(workerFlags...)
	held := s.submit(shell(`touch held; while test -e "$1"; do sleep 0.2; done; echo held`, hold))
	m.awaitFile("held")
	workers := []*process{victim, m.worker(workerFlags...), m.worker(workerFlags...)}
	finished := func() (n int) {
		for _, w := range workers {
			n += strings.Count(w.stderr(), "job done")
		}
		return n
	}

	// Each client repeats a job until it is accepted. The last third waits until
	// the kill is near, however fast this machine is.
	ids := make([]string, total)
	var next, accepted atomic.Int64
	var clients sync.WaitGroup
	late, client := make(chan struct{}), *s
	for range 4 {
		clients.Go(func() {
			for n := int(next.Add(1)) - 1; n < total; n = int(next.Add(1)) - 1 {
				if n >= total*2/3 {
					select {
					case <-late:
					case <-t.Context().Done():
					}
				}
				for ids[n] == "" && t.Context().Err() == nil {
					if code, text, err := client.try("POST /v1/jobs", object{"args": []string{"echo", fmt.Sprint(n)}}); err == nil && code == 202 {
						ids[n] = decode[jobState](text).ID
						accepted.Add(1)
					} else {
						time.Sleep(20 * time.Millisecond)
					}
				}
			}
		})
	}

	eventually(t, "the first results", func() bool { return finished() >= total/10 })
	victim.kill()
	check(t, os.Remove(hold))
	eventually(t, "more results", func() bool { return finished() >= total/5 })
	close(late)
	eventually(t, "more jobs", func() bool { return int(accepted.Load()) > total*2/3+10 })
	s.kill()
	before := finished()
	t.Logf("the server was killed with %d jobs accepted and %d done", accepted.Load(), before)

	restarted := time.Now()
	s = m.serve(flags...)
	eventually(t, "work to resume", func() bool { return finished() > before+len(workers)*2 })
	if took := time.Since(restarted); took > resumeWithin {
		t.Errorf("work resumed after %v", took)
	}
	clients.Wait()
	wantOutput(t, s.result(held), "held\n")
	for n, id := range ids {
		wantOutput(t, s.result(id), strconv.Itoa(n)+"\n")
	}

	// A job whose 202 was lost in the kill has a result too, and only one.
	js := must(jetstream.New(m.dial(s)))
	eventually(t, "the queue to empty", func() bool { return must(js.Stream(t.Context(), "CONFINED_JOBS")).CachedInfo().State.Msgs == 0 })
	results := must(must(js.Stream(t.Context(), "CONFINED_RESULTS")).Info(t.Context(), jetstream.WithSubjectFilter(">"))).State
	for _, id := range append(ids, held) {
		if n := results.Subjects["confined.results."+id]; n != 1 {
			t.Errorf("job %s has %d results", id, n)
		}
	}
	if results.LastSeq != results.NumSubjects {
		t.Errorf("%d results were written for %d jobs", results.LastSeq, results.NumSubjects)
	}
	eventually(t, "the roots to go", func() bool { return len(m.jobFolders()) == 0 })
}

func TestJobRunsAgainSoonAfterItsServerIsKilled(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	hold := m.write("shared/hold", "")
	s := m.serve("--read", m.path("shared"))
	id := s.submit(shell(`touch held; while test -e "$1"; do sleep 0.2; done; echo done`, hold))
	m.awaitFile("held")
	time.Sleep(2500 * time.Millisecond) // The lease has now been renewed and written down.
	s.kill()
	check(t, os.Remove(hold))
	restarted := time.Now()
	s = m.serve("--read", m.path("shared"))
	wantOutput(t, s.result(id), "done\n")
	if took := time.Since(restarted); took > 15*time.Second {
		t.Errorf("the job was done after %v", took)
	}
}
