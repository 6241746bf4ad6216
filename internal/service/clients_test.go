//go:build unix

package service_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func (s *server) connect(dialer net.Dialer) net.Conn {
	conn := must(dialer.Dial("tcp", strings.TrimPrefix(s.URL, "http://")))
	s.t.Cleanup(func() { _ = conn.Close() }) // The test may have closed it.
	check(s.t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func (s *server) headers(route string, length int) string {
	return fmt.Sprintf("%s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", route, s.token, length)
}

// begin sends the headers of a request, and then body, which may be shorter than length.
func (s *server) begin(route string, length int, body []byte) net.Conn {
	s.t.Helper()
	conn := s.connect(net.Dialer{})
	must(io.WriteString(conn, s.headers(route, length)))
	if _, err := conn.Write(body); err != nil {
		s.t.Fatalf("%s: %v", route, err)
	}
	return conn
}

func (s *server) send(route string, body []byte) net.Conn {
	s.t.Helper()
	return s.begin(route, len(body), body)
}

// head reads the headers of an answer, and leaves its body unread.
func head(t testing.TB, conn net.Conn, code int) *http.Response {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	if resp.StatusCode != code {
		t.Fatalf("%s %.300s; want %d", resp.Status, must(io.ReadAll(resp.Body)), code)
	}
	return resp
}

func TestRefusalReachesAClientThatIsStillSending(t *testing.T) {
	t.Parallel()
	s := newMachine(t).serve("--jobs", "0")
	refused := func(code int, route string, size int) http.Header {
		t.Helper()
		resp := head(t, s.send(route, make([]byte, size)), code)
		defer resp.Body.Close()
		if text := must(io.ReadAll(resp.Body)); resp.Header.Get("Content-Type") != "application/json" || decode[object](text)["error"] == nil {
			t.Errorf("%s: %s", route, text)
		}
		return resp.Header
	}
	refused(413, "POST /v1/runs", 9<<20)
	refused(413, "POST /v1/jobs", 64<<20)
	for _, route := range []string{"POST /", "POST /v1/run", "GET /v1/jobs/", "GET /v1/jobs/x/y", "DELETE /v1/jobs/x"} {
		refused(404, route, 8<<20)
	}
	for route, allow := range map[string]string{"PUT /v1/runs": "POST", "POST /v1/jobs/x": "DELETE, GET, HEAD", "POST /healthz": "GET, HEAD"} {
		if got := refused(405, route, 8<<20).Get("Allow"); got != allow {
			t.Errorf("%s: Allow is %q", route, got)
		}
	}
	s.occupy("POST /v1/jobs")
	if refused(429, "POST /v1/jobs", 8<<20).Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	s.token = "wrong"
	refused(401, "POST /v1/runs", 8<<20)
}

// occupy takes all the places of a route with requests whose bodies do not come.
func (s *server) occupy(route string) (slow []net.Conn) {
	for range 256 {
		conn := s.connect(net.Dialer{})
		must(fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n", route, s.token))
		must(conn.Read(make([]byte, 64)))
		slow = append(slow, conn)
	}
	return slow
}

func TestConnectionOutlastsARequestThatWasRead(t *testing.T) {
	t.Parallel()
	s := newMachine(t).serve("--jobs", "0")
	resp := head(t, s.send("POST /v1/jobs", []byte(`{"args":["true"]}`)), 202)
	defer resp.Body.Close()
	if resp.Close {
		t.Error("the server hangs up")
	}
}

// crowd sends one request more than may wait, and returns the others once that one is refused.
func (s *server) crowd(route string, places int) <-chan []byte {
	s.t.Helper()
	answers := make(chan []byte, places+1)
	for range places + 1 {
		conn := s.send(route, nil)
		go func() {
			var text []byte
			if resp, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
				text, _ = io.ReadAll(resp.Body) // What is cut short is not as wanted.
				_ = resp.Body.Close()
			}
			answers <- text
		}()
	}
	if text := <-answers; !bytes.Contains(text, []byte("too many")) {
		s.t.Fatalf("the first answer is %q", text)
	}
	return answers
}

func TestWaitersAreBoundedAndDoNotDelayAStop(t *testing.T) {
	t.Parallel()
	s := newMachine(t).serve("--jobs", "0", "--grace", "5m")
	id := s.submit(shell("true"))
	answers := s.crowd("GET /v1/jobs/"+id+"?wait=5m", 1000)
	s.want(429, "GET /v1/jobs/"+id+"?wait=1s", nil)
	s.job(id)
	s.submit(shell("true"))
	s.terminate()
	for range 1000 {
		if text := <-answers; !bytes.Contains(text, []byte(`"queued"`)) {
			t.Fatalf("a waiter got %q", text)
		}
	}
	if code := s.wait(); code != 0 {
		t.Errorf("exit %d", code)
	}
}
