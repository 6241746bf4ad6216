package service_test

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/confine/confine/internal/service/broker"
	"github.com/confine/confine/internal/testenv/needs"
)

// narrow makes connections whose buffers a few kilobytes fill.
var narrow = net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
	failure := raw.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 536),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4096))
	})
	return errors.Join(failure, err)
}}

// TestEveryDescribedAnswer brings about each status of each route on a real server.
func TestEveryDescribedAnswer(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	needs.AnyBackend(t)
	unseen := maps.Clone(described())
	// expect returns the check of the answer to a request that has been sent.
	expect := func(conn net.Conn, code int, route string) func() {
		return func() {
			t.Helper()
			resp := head(t, conn, code)
			if err := errors.Join(conforms(route, code, must(io.ReadAll(resp.Body))), resp.Body.Close()); err != nil {
				t.Errorf("%s: %d is not as described: %v", route, code, err)
			}
			delete(unseen, answerKey(route, code))
		}
	}
	m := newMachine(t)
	nats := must(broker.Start(broker.Config{Dir: m.path("nats"), Listen: "127.0.0.1:0", Token: "secret", Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(nats.Stop)
	s := m.serve("--nats", nats.URL(), "--nats-token-file", m.write("nats-token", "secret"), "--jobs", "0")
	worker := m.worker("--nats", nats.URL(), "--nats-token-file", m.path("nats-token"))
	get := func(code int, route string, body []byte) { t.Helper(); expect(s.send(route, body), code, route)() }

	command := must(json.Marshal(shell("true")))
	posts := map[string][]byte{"POST /v1/runs": command, "POST /v1/jobs": command, "POST /v1/batches": []byte(`{"args":["cat"],"cases":[{"stdin":"x"}]}`)}
	var later []func()
	stalled := newMachine(t).serve("--jobs", "0")
	for route := range posts {
		later = append(later, expect(stalled.begin(route, 17, []byte("{")), 408, route))
	}

	id := s.submit(shell(`head -c 1000000 /dev/zero | tr '\0' x`))
	read, cancel := "GET /v1/jobs/"+id, "DELETE /v1/jobs/"+id
	for _, route := range []string{read + "?wait=1m", cancel, "GET /healthz", "GET /metrics", "GET /openapi.json"} {
		get(200, route, nil)
	}
	get(400, read+"?wait=soon", nil)
	get(404, read+"x", nil)
	get(404, cancel+"x", nil)
	for route, body := range posts {
		if route == "POST /v1/jobs" {
			get(202, route, body)
		} else {
			get(200, route, body)
		}
		get(400, route, []byte("{"))
		get(413, route, make([]byte, 9<<20))
		slow := s.occupy(route)
		get(429, route, body)
		for _, conn := range slow {
			check(t, conn.Close())
		}
	}

	stranger := *s
	stranger.token = "wrong"
	for _, route := range append(slices.Collect(maps.Keys(posts)), read, cancel, "GET /metrics") {
		expect(stranger.send(route, nil), 401, route)()
	}

	for range 256 {
		conn := s.connect(narrow)
		must(io.WriteString(conn, s.headers(read, 0)))
		head(t, conn, 200) //nolint:bodyclose // Closing would read it.
	}
	get(429, read, nil)
	get(429, cancel, nil)
	s.wantPeakUnder(300)
	eventually(t, "slow readers to take all places for metrics", func() bool {
		for range 16 {
			must(io.WriteString(s.connect(narrow), strings.Repeat(s.headers("GET /metrics", 0), 20)))
		}
		code, text, _ := s.try("GET /metrics", nil)
		return code == 429 && conforms("GET /metrics", code, text) == nil
	})
	delete(unseen, "GET /metrics 429")

	worker.kill()
	nats.Stop()
	eventually(t, "the server to miss NATS", func() bool { code, _, _ := s.try("GET /healthz", nil); return code == 503 })
	for _, route := range append(slices.Collect(maps.Keys(posts)), read, cancel, "GET /healthz") {
		later = append(later, expect(s.send(route, posts[route]), 503, route))
	}
	for _, answer := range later {
		answer()
	}
	if len(unseen) > 0 {
		t.Errorf("never seen: %q", slices.Sorted(maps.Keys(unseen)))
	}
}
