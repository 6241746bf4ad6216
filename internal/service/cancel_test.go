//go:build unix

package service_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv/needs"
)

func (s *server) cancel(id string) jobState {
	s.t.Helper()
	return decode[jobState](s.want(200, "DELETE /v1/jobs/"+id, nil))
}

func wantCanceled(t *testing.T, text []byte, started bool) {
	t.Helper()
	result := decode[confine.Result](text)
	if result.Status != confine.StatusError || result.Reason.Code != confine.ReasonCanceled || result.Started != started {
		t.Errorf("want canceled with started %v, got %.600s", started, text)
	}
}

func TestCanceledJobNeverRuns(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	check(t, os.Mkdir(m.path("out"), 0o700))
	touch := func(name string) object { return shell(`touch "$1"`, m.path("out", name)) }
	s := m.serve("--jobs", "0", "--backlog", "5")
	earlier := s.submit(touch("earlier"))
	large := touch("large")
	large["stdin"] = strings.Repeat("x", 100_000)
	commands := []string{s.submit(touch("small")), s.submit(large)}
	finding := s.submit(object{"finding": object{"proofTier": "taint-proven", "poc": object{"lang": "sh", "code": "touch PROVEN"}}})
	batch := s.submit(object{"args": touch("batch")["args"], "cases": []object{{"stdin": "x"}}})
	s.want(429, "POST /v1/jobs", touch("refused"))
	for _, id := range commands {
		wantCanceled(t, s.cancel(id).Result, false)
	}
	if answer := s.cancel(finding).Result; decode[object](answer)["proofTier"] != "taint-proven" || !bytes.Contains(answer, []byte("canceled")) {
		t.Errorf("the finding: %s", answer)
	}
	if answer := s.cancel(batch).Result; decode[object](answer)["cases"] == nil || !bytes.Contains(answer, []byte(`"code":"canceled"`)) {
		t.Errorf("the batch: %s", answer)
	}
	if state := s.job(earlier).State; state != "queued" {
		t.Errorf("the job ahead of them is %s", state)
	}
	kept := s.submit(touch("kept"))
	if !s.hasMetric(`confined_queue_jobs{state="queued"} 2`) || !s.hasMetric(`confined_queue_jobs{state="done"} 4`) {
		t.Error("the canceled jobs are miscounted")
	}

	s.kill()
	s = m.serve("--jobs", "1", "--write", m.path("out"))
	wantOutput(t, s.result(kept), "")
	wantOutput(t, decode[confine.Result](s.cancel(kept).Result), "")
	for _, id := range commands {
		wantCanceled(t, s.job(id).Result, false)
		wantCanceled(t, s.cancel(id).Result, false)
	}
	if made := must(os.ReadDir(m.path("out"))); len(made) != 2 || made[0].Name() != "earlier" || made[1].Name() != "kept" {
		t.Errorf("these ran: %v", made)
	}
}

func TestCancelKillsARunningJobOnAnotherWorker(t *testing.T) {
	t.Parallel()
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		s := m.serve("--jobs", "0")
		m.worker("--backend", string(backend), "--jobs", "1", "--timeout", "10m")
		id := s.submit(shell("touch here; sleep 200"))
		m.awaitFile("here")
		wantCanceled(t, s.cancel(id).Result, true)
		// The worker has one place, so this runs only once the other is dead.
		wantOutput(t, s.run(shell("echo next")), "next\n")
		wantCanceled(t, s.job(id).Result, true)
		eventually(t, "the queue to empty", func() bool { return s.hasMetric(`confined_queue_jobs{state="running"} 0`) })
	})
}

func TestRunIsCanceledIfItsClientLeavesWhileItIsStored(t *testing.T) {
	t.Parallel()
	s := newMachine(t).serve("--jobs", "0")
	for i := range 40 {
		conn := s.send("POST /v1/runs", []byte(`{"args": ["true"]}`))
		time.Sleep(time.Duration(i) * 50 * time.Microsecond) // Each client leaves at another step.
		check(t, conn.Close())
	}
	eventually(t, "the requests to end", func() bool {
		return s.hasMetric(`confined_http_requests_total{code="503",route="POST /v1/runs"} 40`)
	})
	if !s.hasMetric(`confined_queue_jobs{state="queued"} 0`) {
		t.Error("a run is still queued, for nobody")
	}
}

func TestOnlyWaitIsReadFromTheQuery(t *testing.T) {
	t.Parallel()
	s := newMachine(t).serve("--jobs", "0")
	route := "GET /v1/jobs/" + s.submit(shell("true"))
	s.want(200, route+"?a=1;b=100%", nil)
	s.want(200, route+"?a=100%&wait=1ms", nil)
	s.want(400, route+"?a=1&wait=%zz", nil)
}

func TestWait(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	s := m.serve("--timeout", "10m", "--grace", "1m")
	id := s.submit(shell("touch hold; while test -e hold; do sleep 0.02; done; echo finished"))
	hold := m.awaitFile("hold")
	for _, wait := range []string{"300ms", "0.3"} {
		began := time.Now()
		if job := s.job(id + "?wait=" + wait); job.State != "running" || time.Since(began) < 300*time.Millisecond {
			t.Errorf("wait=%s: %s after %v", wait, job.State, time.Since(began))
		}
	}
	for _, wait := range []string{"", "soon", "-1s", "5m1s", "NaN", "1s&wait=2s", "%zz"} {
		s.want(400, "GET /v1/jobs/"+id+"?wait="+wait, nil)
	}
	s.want(404, "GET /v1/jobs/"+strings.Repeat("a", 26)+"?wait=5m", nil)

	time.AfterFunc(200*time.Millisecond, func() { _ = os.Remove(hold) }) // If it stays, the wait fails.
	wantOutput(t, decode[confine.Result](s.job(id+"?wait=5m").Result), "finished\n")
}
