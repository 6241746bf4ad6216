package service_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv/needs"
)

const (
	slowClients = 40
	largeSize   = 8_000_000
)

// wantPeakUnder checks the most memory that the server has ever had.
func (s *server) wantPeakUnder(mebibytes int) {
	s.t.Helper()
	_, line, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid)))), "VmHWM:")
	var kibibytes int
	must(fmt.Sscan(line, &kibibytes))
	s.t.Logf("peak: %d MiB", kibibytes>>10)
	if kibibytes>>10 >= mebibytes {
		s.t.Errorf("the peak is not under %d MiB", mebibytes)
	}
}

func TestSlowReadersTakeLittleMemory(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	request, output := shell(fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x`, largeSize)), strings.Repeat("x", largeSize)
	t.Run("stored", func(t *testing.T) {
		s := newMachine(t).serve("--jobs", "2")
		id := s.submit(request)
		s.job(id + "?wait=1m")
		for range slowClients {
			head(t, s.send("GET /v1/jobs/"+id, nil), 200) //nolint:bodyclose // Closing would read it.
		}
		wantOutput(t, s.result(id), output)
		s.wantPeakUnder(300)
	})
	t.Run("batch", func(t *testing.T) {
		s := newMachine(t).serve("--jobs", "2")
		batch := must(json.Marshal(object{"args": request["args"], "cases": []object{{}}}))
		for range slowClients {
			if size := head(t, s.send("POST /v1/batches", batch), 200).ContentLength; size < largeSize { //nolint:bodyclose // Closing would read it.
				t.Fatalf("the answer has %d bytes", size)
			}
		}
		s.wantPeakUnder(300)
	})
	t.Run("direct", func(t *testing.T) {
		s := newMachine(t).serve("--jobs", "2")
		var last io.Reader
		for range slowClients {
			last = head(t, s.send("POST /v1/runs", must(json.Marshal(request))), 200).Body //nolint:bodyclose // Closing would read it.
		}
		wantOutput(t, decode[confine.Result](must(io.ReadAll(last))), output)
		s.wantPeakUnder(300)
	})
}

func TestSlowUploadsTakeLittleMemory(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	s := newMachine(t).serve("--jobs", "2")
	request := object{"args": []string{"wc", "-c"}, "stdin": strings.Repeat("x", largeSize)}
	body := must(json.Marshal(request))
	var slow []net.Conn
	for range slowClients {
		slow = append(slow, s.begin("POST /v1/runs", len(body), body[:len(body)-1]))
	}
	if result := s.run(request); strings.TrimSpace(string(result.Stdout)) != fmt.Sprint(largeSize) {
		t.Errorf("another client got %+v", result)
	}
	for _, conn := range slow[:8] {
		must(conn.Write(body[len(body)-1:]))
	}
	for _, conn := range slow[:8] {
		check(t, head(t, conn, 200).Body.Close())
	}
	s.wantPeakUnder(300)
}
