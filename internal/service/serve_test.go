//go:build unix

package service_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/service/worker"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestRunsAndJobs(t *testing.T) {
	t.Parallel()
	alsoAsUser(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		s := m.serve("--backend", string(backend), "--timeout", "3s")
		if text := s.want(200, "GET /healthz", nil); !bytes.Contains(text, []byte(backend)) {
			t.Errorf("health %s", text)
		}

		request := object{"args": []string{"./bin/go"}, "stdin": "in", "files": object{"bin/go": "#!/bin/sh\nls; cat; touch left"}}
		wantOutput(t, s.run(request), "bin\nin")
		wantOutput(t, s.result(s.submit(request)), "bin\nin")
		wantOutput(t, s.run(object{"args": []string{"cat"}, "stdinBase64": []byte{0, 255}}), "\x00\xff")
		large := strings.Repeat("0123456789", 300_000)
		wantOutput(t, s.result(s.submit(object{"args": []string{"cat"}, "stdin": large})), large)

		outside := m.path("outside")
		if result := s.run(shell(`echo x > "$1"`, outside)); result.Status != confine.StatusBlocked && result.Status != confine.StatusNonzero {
			t.Errorf("a write outside is %s", result.Status)
		}
		if _, err := os.Lstat(outside); err == nil {
			t.Error("the job wrote outside its root")
		}

		for timeout, warned := range map[string]bool{"200ms": false, "none": true} {
			result := s.run(object{"args": []string{"sleep", "20"}, "timeout": timeout})
			if !result.TimedOut || (result.Usage.WallMs > 2900) != warned || (len(result.Warnings) > 0) != warned {
				t.Errorf("timeout %s: %+v", timeout, result)
			}
		}

		finding := `{"id":12345678901234567890,"note":"<b>","poc":{"lang":"sh","code":"sh app"}}`
		answer := s.reach(s.submit(strings.NewReader(`{"finding":`+finding+`,"files":{"app":"touch PROVEN"}}`)), "done").Result
		if !bytes.HasPrefix(answer, []byte(finding[:len(finding)-1])) || decode[object](answer)["proofTier"] != "execution-proven" {
			t.Errorf("answer %s", answer)
		}

		for _, line := range []string{
			"confined_sandbox_up 1", `confined_queue_jobs{state="done"} 3`, `confined_job_seconds_count{outcome="timeout"} 2`,
			`confined_http_requests_total{code="202",route="POST /v1/jobs"} 3`,
		} {
			if !s.hasMetric(line) {
				t.Errorf("no metric %s", line)
			}
		}
		eventually(t, "the roots to go", func() bool { return len(m.jobFolders()) == 0 })
	})
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := newMachine(t).serve("--jobs", "0", "--backlog", "2")
	token := s.token
	for _, s.token = range []string{"", "wrong", token + "x", token[:len(token)-1]} {
		for _, route := range []string{"POST /v1/runs", "POST /v1/jobs", "GET /v1/jobs/x", "GET /metrics"} {
			s.want(401, route, shell("true"))
		}
		s.want(200, "GET /healthz", nil)
		s.want(200, "GET /openapi.json", nil)
	}
	s.token = token

	for _, route := range []string{"POST /v1/runs", "POST /v1/jobs"} {
		for body, cause := range map[string]string{
			`{"args":["true"],"root":"/"}`:             `unknown key \"root\"`,
			`{"args":["true"],"files":{"../x":"x"}}`:   `../x`,
			`{"args":["true"],"timeout":"soon"}`:       `timeout`,
			`{"args":["true"],"allowNetwork":true}`:    `unknown key`,
			`{"finding":{"poc":{"lang":"sh"}},"x":[]}`: `unknown key`,
		} {
			if text := s.want(400, route, strings.NewReader(body)); !bytes.Contains(text, []byte(cause)) {
				t.Errorf("%s: %s does not name %s", body, text, cause)
			}
		}
		// The second reader hides its length, so it is sent in chunks.
		huge := `{"args":["cat"],"stdin":"` + strings.Repeat("x", 8<<20) + `"}`
		s.want(413, route, io.MultiReader(strings.NewReader(huge)))
		if answer := s.raw(route + " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + token + "\r\nContent-Length: 9000000\r\n\r\n"); !strings.Contains(answer, " 413 ") {
			t.Errorf("a large body that never comes: %s", answer)
		}
	}
	s.want(400, "POST /v1/runs", object{"finding": object{}})
	s.want(404, "GET /v1/jobs/nothing", nil)
	s.want(404, "GET /v1/jobs/%3E", nil)
	if !s.hasMetric(`confined_queue_jobs{state="queued"} 0`) {
		t.Error("a refused request was queued")
	}

	first := s.submit(shell("true"))
	s.submit(shell("true"))
	s.want(429, "POST /v1/jobs", shell("true"))
	s.want(429, "POST /v1/runs", shell("true"))
	if state := s.job(first).State; state != "queued" {
		t.Errorf("the oldest job is %s", state)
	}
	if answer := s.raw("GET /healthz HTTP/1.1\r\nHost:"); strings.Contains(answer, " 200 ") {
		t.Errorf("half a request got %s", answer)
	}
}

// raw sends text and nothing more, and returns what comes back before the server hangs up.
func (s *server) raw(text string) string {
	s.t.Helper()
	conn := must(net.Dial("tcp", strings.TrimPrefix(s.URL, "http://")))
	defer conn.Close()
	check(s.t, conn.SetDeadline(time.Now().Add(patience)))
	must(io.WriteString(conn, text))
	answer, err := io.ReadAll(conn)
	check(s.t, err)
	return string(answer)
}

func TestTooManyRequestsUnderWay(t *testing.T) {
	t.Parallel()
	s := newMachine(t).serve("--jobs", "0")
	slow := s.occupy("POST /v1/jobs")
	s.want(429, "POST /v1/jobs", shell("true"))
	check(t, slow[0].Close())
	eventually(t, "a request to be admitted", func() bool { code, _, _ := s.try("POST /v1/jobs", shell("true")); return code == 202 })
}

func TestWorkerWithoutSandboxTakesNoJobs(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s := m.serve("--backend", "disabled")
	monitor := freeAddress()
	m.start("worker", "--backend", "disabled", "--listen", monitor).await("listening")
	other := *s
	other.URL = "http://" + monitor
	for _, s := range []*server{s, &other} {
		if text := s.want(503, "GET /healthz", nil); !bytes.Contains(text, []byte("no sandbox")) || !s.hasMetric("confined_sandbox_up 0") {
			t.Errorf("health %s", text)
		}
	}
	if result := s.run(shell("true")); result.Status != confine.StatusDisabled || result.Started {
		t.Errorf("%+v", result)
	}
	id := s.submit(shell("echo ran"))
	time.Sleep(1500 * time.Millisecond)
	if state := s.job(id).State; state != "queued" {
		t.Fatalf("the job is %s", state)
	}
	needs.AnyBackend(t)
	m.worker()
	wantOutput(t, s.result(id), "ran\n")
}

func TestWorkerThatBreaksHandsItsJobBackAndRecovers(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	s := m.serve()
	work := m.path("tmp", fmt.Sprint("confined-1-", os.Getuid()))
	check(t, os.Chmod(work, 0o777))
	id := s.submit(shell("echo ran"))
	s.await("job handed back")
	s.want(503, "GET /healthz", nil)
	check(t, os.Chmod(work, 0o700))
	wantOutput(t, s.result(id), "ran\n")
}

func TestGracefulStop(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	again := m.write("shared/slow", "")
	flags := []string{"--grace", "3s", "--read", m.path("shared")}
	s := m.serve(flags...)
	short, long := s.submit(shell("sleep 1; echo short")), s.submit(shell(`test -e "$1" && sleep 50; echo long`, again))
	direct := make(chan []byte)
	go func() { _, text, _ := s.try("POST /v1/runs", shell("touch direct; sleep 50")); direct <- text }()
	s.reach(long, "running")
	m.awaitFile("direct")
	s.terminate()
	if result := decode[confine.Result](<-direct); result.Reason == nil || result.Reason.Code != confine.ReasonCanceled {
		t.Errorf("the direct run: %+v", result)
	}
	if code := s.wait(); code != 0 || len(m.jobFolders()) > 0 {
		t.Errorf("exit %d, leaving %v", code, m.jobFolders())
	}

	check(t, os.Remove(again))
	s = m.serve("--jobs", "0")
	wantOutput(t, decode[confine.Result](s.job(short).Result), "short\n")
	m.worker(flags...)
	wantOutput(t, s.result(long), "long\n")
}

func TestCtrlCLetsRunsFinish(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		s := m.serve("--backend", string(backend), "--grace", "1m")
		direct := make(chan []byte, 1)
		go func() {
			_, text, _ := s.try("POST /v1/runs", shell("touch hold; while test -e hold; do sleep 0.05; done; echo finished"))
			direct <- text
		}()
		hold := m.awaitFile("hold")
		s.interrupt()
		s.await("stopping")
		check(t, os.Remove(hold))
		wantOutput(t, decode[confine.Result](<-direct), "finished\n")
		if code := s.wait(); code != 0 {
			t.Errorf("exit %d", code)
		}
	})
}

func TestClientThatLeavesCancelsItsRun(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	s := m.serve("--timeout", "10m")
	req := must(http.NewRequest("POST", s.URL+"/v1/runs", strings.NewReader(`{"args":["sh","-c","touch here; sleep 300"]}`)))
	req.Header.Set("Authorization", "Bearer "+s.token)
	conn := must(net.Dial("tcp", req.Host))
	check(t, req.Write(conn))
	m.awaitFile("here")
	check(t, conn.Close())
	eventually(t, "the root to go", func() bool { return len(m.jobFolders()) == 0 })
}

func TestRedeliveryIsBounded(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	s := m.serve("--jobs", "0")
	q := m.openQueue(s)
	for _, request := range []object{shell("echo ran"), {"finding": object{"proofTier": "taint-proven", "poc": object{"lang": "sh", "code": "true"}}}} {
		id := s.submit(request)
		for taken := 0; taken < worker.MaxAttempts; {
			if claim := must(q.Take(t.Context())); claim != nil {
				claim.Release()
				taken++
			}
		}
		w := m.worker()
		text := s.reach(id, "done").Result
		answer := decode[object](text)
		if answer["status"] != "error" && answer["proofTier"] != "taint-proven" || !bytes.Contains(text, []byte("given up after 5 attempts")) {
			t.Errorf("result %s", text)
		}
		w.kill()
	}
}

func TestBadFlags(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	serve := func(cause string, flags ...string) {
		t.Helper()
		m.refuses(cause, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	}
	// The empty token stops a server that would otherwise bind these addresses.
	empty := m.write("empty", "\n")
	serve("open to other machines", "--listen", ":0", "--token-file", empty)
	serve("open to other machines", "--nats-listen", "0.0.0.0:0", "--token-file", empty)
	serve("give HOST:PORT", "--listen", "", "--token-file", empty)
	serve("unknown flag", "--root", m.dir)
	serve("--timeout", "--timeout", "-1")
	serve("--backlog", "--backlog", "0")
	serve("is empty", "--token-file", empty)
	serve("confined data 2", "--data", filepath.Dir(m.write("later/format", "confined data 2\n")))
	serve("holds their folders", "--data", m.dir)
	serve("holds a secret", "--nats", "nats://secret@"+freeAddress())
	m.refuses("confined serve", "submit", m.write("none.jsonl", ""))
	m.refuses("unknown command", "serv")
	s := m.serve("--jobs", "0")
	serve("another server")
	serve("address already in use", "--data", m.path("other"), "--nats-listen", strings.TrimPrefix(s.NATS, "nats://"))
	m.refuses("Authorization Violation", "worker", "--nats", s.NATS)
	m.refuses("Authorization Violation", "worker", "--nats", s.NATS, "--nats-token-file", s.TokenFile)
	needs.AnyBackend(t)
	m.refuses("missing", "worker", "--write", m.path("missing"))
}
