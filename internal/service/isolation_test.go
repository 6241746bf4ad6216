//go:build unix

package service_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// The job that reads starts first, so the other's folder is not there yet when
// its sandbox is made. The test then tells it every path.
func TestJobsReadNeitherSecretsNorEachOther(t *testing.T) {
	const reader = `touch reader; until test -e paths; do sleep 0.05; done
		while read -r path; do cat "$path" >/dev/null 2>&1 && echo "$path"; done < paths; true`
	const holder = `echo private > "$TMPDIR/note"; echo "$TMPDIR/note" > where; mv where holder; sleep 50`
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, ceiling := range []string{"default", "host", "granted"} {
			t.Run(ceiling, func(t *testing.T) {
				m := newMachine(t)
				flags := []string{"--backend", string(backend), "--scratch"}
				control := m.write("control", "any job with the scope may read this")
				want := control + "\n"
				switch ceiling {
				case "host":
					flags = append(flags, "--read-scope", "host")
				case "granted":
					flags = append(flags, "--read", m.dir)
				default:
					want = ""
				}
				// The worker is told of neither the data folder nor the HTTP token.
				s := m.serve(append(flags, "--data", m.path("data"), "--token-file", m.path("token"), "--jobs", "0")...)
				workerToken := m.write("worker-token", string(must(os.ReadFile(m.path("data", "nats-token")))))
				flags = append(flags, "--nats", s.NATS, "--nats-token-file", workerToken, "--jobs", "1")
				m.worker(flags...)
				m.worker(flags...)

				id := s.submit(shell(reader))
				paths := strings.TrimSuffix(m.awaitFile("reader"), "reader") + "paths"
				s.submit(shell(holder))
				other := m.awaitFile("holder")
				list := []string{
					control, s.TokenFile, workerToken, m.path("data", "nats-token"), m.path("data", "format"),
					other, strings.TrimSpace(string(must(os.ReadFile(other)))),
				}
				for _, path := range list {
					must(os.ReadFile(path))
				}
				check(t, os.Rename(m.write("paths", strings.Join(list, "\n")+"\n"), paths))
				if result := s.result(id); string(result.Stdout) != want || result.ExitCode == nil {
					t.Errorf("the job read %q, want %q (%s)", result.Stdout, want, result.Status)
				}
			})
		}
	})
}

func TestJobsCannotReachTheService(t *testing.T) {
	bash := testenv.Tool(t, "bash")
	dial := func(s *server, address string) string {
		script := fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/%s && printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3 && head -c 4 <&3`, portOf(address))
		return string(s.run(object{"args": []string{bash, "-c", script}}).Stdout)
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		flags := []string{"--backend", string(backend)}
		granted := must(net.Listen("tcp", "127.0.0.1:0"))
		defer granted.Close()
		if backend != confine.BackendLandlock { // It grants no ports.
			flags = append(flags, "--allow-port", portOf(granted.Addr().String()))
			go func() {
				if conn, err := granted.Accept(); err == nil {
					defer conn.Close()
					must(io.WriteString(conn, "open"))
					_, _ = io.Copy(io.Discard, conn) // It only waits for the job to hang up.
				}
			}()
		}
		s := newMachine(t).serve(flags...)
		if len(flags) > 2 && dial(s, granted.Addr().String()) != "open" {
			t.Error("the granted port does not answer")
		}
		if got := dial(s, s.URL) + dial(s, s.NATS); got != "" {
			t.Errorf("the service answered %q", got)
		}
	})
}

func TestCeilingsThatExposeTheServiceAreRefused(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	own := freeAddress()
	m.refuses("could let jobs reach", "serve", "--listen", own, "--allow-port", portOf(own))
	m.refuses("could let jobs reach", "serve", "--listen", "127.0.0.1:0", "--nats-listen", own, "--allow-host", own)
	s := m.serve("--jobs", "0")
	for _, address := range []string{s.URL, s.NATS} {
		m.refuses("could let jobs reach", "worker", "--allow-port", portOf(address))
		m.refuses("could let jobs reach", "worker", "--allow-host", "localhost:"+portOf(address))
	}
	m.refuses("--allow-network would", "worker", "--allow-network")
	m.refuses("--allow-network would", "serve", "--policy", m.write("open.toml", "allow-network = true\n"))
	m.refuses("--publish cannot", "worker", "--publish", portOf(own))
	for _, grant := range []string{m.path("tmp"), m.path("home"), m.data("nats")} {
		m.refuses("must not touch", "worker", "--write", grant)
	}
	m.refuses("must not read", "submit", "-", "--target", m.path("home"))
}
