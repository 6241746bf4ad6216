package gateway_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// These tests use the confine command, which is its own helper, on each backend, as root and as a user.

type cli struct {
	testing.TB
	binary, dir string
	env         []string
	backend     confine.Backend
	user        bool
}

// asEachUser keeps the servers with the test, as an ordinary user cannot bind ports 53 and 443.
func asEachUser(t *testing.T, test func(*testing.T, cli)) {
	onEachBackend(t, func(t *testing.T, backend confine.Backend) {
		binary := testenv.Binary(t)
		if os.Geteuid() == 0 {
			t.Run("root", func(t *testing.T) { test(t, cli{TB: t, binary: binary, dir: testenv.TempDir(t), backend: backend}) })
		}
		t.Run("user", func(t *testing.T) {
			test(t, cli{TB: t, binary: binary, dir: testenv.UserDir(t), backend: backend, user: true})
		})
	})
}

func (c cli) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.Context(), c.binary, append([]string{"run", "--backend", string(c.backend)}, args...)...)
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), c.env...)
	if c.user {
		testenv.Become(cmd)
	}
	return cmd
}

func (c cli) run(args ...string) (res confine.Result) {
	c.Helper()
	out, _ := c.command(append([]string{"--json"}, args...)...).Output() // The result tells all.
	if err := json.Unmarshal(out, &res); err != nil {
		c.Fatalf("%q: %v\n%s", args, err, out)
	}
	return res
}

func TestCommandCarriesTLS(t *testing.T) { asEachUser(t, carriesTLS) }

func carriesTLS(t *testing.T, c cli) {
	// The test certificate is for this name, which only the world's nameserver knows.
	queries := gateway.ServeNames(t, map[string]string{"example.com": "203.0.113.10"})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	server.Listener.Close()
	server.Listener = listen(t, "203.0.113.10:443")
	server.StartTLS()
	defer server.Close()
	authority := filepath.Join(c.dir, "authority.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644); err != nil {
		t.Fatal(err)
	}
	fetch := []string{"--", tool(t, "curl"), "-sS", "--cacert", authority, "https://example.com/"}

	policy := filepath.Join(testenv.TempDir(t), "empty.toml")
	if err := os.WriteFile(policy, []byte("allow-host = []\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, flags := range [][]string{nil, {"--policy", policy}, {"--allow-host", "*.example.com"}} {
		wantBlocked(t, c.run(append(flags, fetch...)...), "example.com", "--allow-host example.com")
	}
	if queries.Load() != 0 {
		t.Errorf("%d queries left for a name that is not allowed", queries.Load())
	}
	grants := [][]string{{"--allow-host", "EXAMPLE.com."}, {"--allow-network"}}
	if c.backend == confine.BackendNamespace { // The other cannot run unobserved.
		grants = append(grants, []string{"--allow-host", "example.com", "--observe", "off"})
	}
	for _, flags := range grants {
		wantHello(t, c.run(append(flags, fetch...)...))
	}
}

func TestCommandRefusesANameAimedAtLoopback(t *testing.T) { asEachUser(t, refusesANameAimedAtLoopback) }

func refusesANameAimedAtLoopback(t *testing.T, c cli) {
	gateway.ServeNames(t, map[string]string{"turned.test": "127.0.0.1"})
	port, connections := web(t)
	fetch := []string{"--allow-host", "turned.test:" + port, "--", tool(t, "curl"), "-sS", "http://turned.test:" + port}
	said, _ := c.command(fetch...).CombinedOutput() // It must fail.
	if !bytes.Contains(said, []byte("confine: blocked: ")) || !bytes.Contains(said, []byte("--allow-port "+port)) || connections.Load() != 0 {
		t.Errorf("after %d connections it said:\n%s", connections.Load(), said)
	}
	wantHello(t, c.run(append([]string{"--allow-port", port}, fetch...)...))
}

func TestCommandReachesOnlyTheGrantedPort(t *testing.T) { asEachUser(t, reachesOnlyTheGrantedPort) }

func reachesOnlyTheGrantedPort(t *testing.T, c cli) {
	granted, _ := web(t)
	other, connections := web(t)
	for _, host := range []string{"localhost", "127.0.0.1", "[::1]"} {
		wantHello(t, c.run("--allow-port", granted, "--", tool(t, "curl"), "-sS", "http://"+host+":"+granted))
	}
	if res := c.run("--allow-port", granted, "--", tool(t, "curl"), "-sS", "http://localhost:"+other); res.Status == confine.StatusOK || connections.Load() != 0 {
		t.Errorf("another port: got %s after %d connections", res.Status, connections.Load())
	}
}

func TestCommandPublishesUntilKilled(t *testing.T) { asEachUser(t, publishesUntilKilled) }

func publishesUntilKilled(t *testing.T, c cli) {
	const port = "7200"
	taken := listen(t, "127.0.0.1:"+port)
	res := c.run("--publish", port, "--", "touch", "ran")
	if _, err := os.Stat(c.dir + "/ran"); err == nil || res.Started || !strings.Contains(res.Reason.Message, "publish port "+port) {
		t.Errorf("with the port taken: got %s, %+v", res.Status, res.Reason)
	}
	taken.Close()

	if err := os.WriteFile(c.dir+"/index.html", []byte("hello"), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := c.command("--publish", port, "--", tool(t, "python3"), "-um", "http.server", port)
	awaitLine(t, cmd)
	get := func(host string) string {
		res, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + host + ":" + port)
		if err != nil {
			return err.Error()
		}
		defer res.Body.Close()
		body, _ := io.ReadAll(res.Body) // A failure shows as missing data.
		return string(body)
	}
	for host, want := range map[string]bool{"127.0.0.1": true, "[::1]": true, "192.0.2.1": false} {
		if got := get(host); (got == "hello") != want {
			t.Errorf("%s: got %q", host, got)
		}
	}
	_, _ = cmd.Process.Kill(), cmd.Wait() // The port tells whether it died.
	for start := time.Now(); !strings.Contains(get("127.0.0.1"), "refused"); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatal("the port outlives confine")
		}
	}
}

func TestCommandUsesTheCallersProxy(t *testing.T) { asEachUser(t, usesTheCallersProxy) }

func usesTheCallersProxy(t *testing.T, c cli) {
	gateway.ServeNames(t, nil)
	var asked atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if r.Method != http.MethodConnect || r.Host != "beyond.test:80" || r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpkdW1teQ==" {
			w.WriteHeader(http.StatusForbidden)
		} else if conn, tunnel, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			if _, err := http.ReadRequest(tunnel.Reader); err == nil {
				fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nhello")
			}
		}
	}))
	defer proxy.Close()
	c.env = []string{"HTTPS_PROXY=http://user:dummy@" + proxy.Listener.Addr().String()}
	const script = `cat /proc/[0-9]*/environ 2>/dev/null; exec "$0" -sS http://beyond.test/`
	fetch := func(allowed string) confine.Result {
		return c.run("--allow-host", allowed, "--tolerate", "/proc/**", "--", "sh", "-c", script, tool(t, "curl"))
	}
	wantBlocked(t, fetch("other.test"), "beyond.test", "--allow-host beyond.test")
	if asked.Load() != 0 {
		t.Error("the proxy was asked for a name that is not allowed")
	}
	res := fetch("beyond.test")
	wantHello(t, res)
	if asked.Load() != 1 || !bytes.Contains(res.Stdout, []byte("ROOT=")) || bytes.Contains(res.Stdout, []byte("dummy")) {
		t.Errorf("after %d requests the run saw %q", asked.Load(), res.Stdout)
	}
	c.env = []string{"HTTPS_PROXY=ftp://user:dummy@" + proxy.Listener.Addr().String()}
	if res := fetch("beyond.test"); res.Started || strings.Contains(res.Reason.Message, "dummy") {
		t.Errorf("with a proxy that cannot be used: got %s, %+v", res.Status, res.Reason)
	}
}

func TestCommandHoldsConnectionsUpToTheCap(t *testing.T) { asEachUser(t, holdsConnectionsUpToTheCap) }

func holdsConnectionsUpToTheCap(t *testing.T, c cli) {
	const limit = 2048
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil || files.Max < 3*limit {
		testenv.Skip(t, "%d descriptors are too few", files.Max)
	}
	const client = `import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
held, answered = [], 0
for _ in range(int(sys.argv[2])):
    try:
        held.append(socket.create_connection(("127.0.0.1", sys.argv[1])))
        held[-1].sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        answered += held[-1].recv(999).endswith(b"hello")
    except ConnectionError:
        pass
print(answered)`
	for count, status := range map[int]confine.Status{limit: confine.StatusOK, limit + 5: confine.StatusBlocked} {
		port, connections := web(t)
		cmd := c.command("--json", "--allow-port", port, "--", tool(t, "python3"), "-c", client, port, strconv.Itoa(count))
		// The usual soft limit is too low for confine's ends of the connections.
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -Sn 1024; exec "$@"`, "sh"}, cmd.Args...)
		var res confine.Result
		out, _ := cmd.Output() // The result tells all.
		if err := json.Unmarshal(out, &res); err != nil || res.Status != status || string(res.Stdout) != "2048\n" || connections.Load() != limit {
			t.Errorf("%d connections: the server saw %d: %s", count, connections.Load(), out)
		}
		if named := bytes.Contains(out, []byte("maxConnections")); named != (count > limit) {
			t.Errorf("%d connections: got %+v", count, res.Denials)
		}
	}
}

func listen(t testing.TB, address string) net.Listener {
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// awaitLine starts cmd and waits until it has printed a line.
func awaitLine(t testing.TB, cmd *exec.Cmd) {
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(output).ReadString('\n')
	}
	if err != nil {
		t.Fatal(err)
	}
}

// BenchmarkCommandThroughput sends one stream from the same program, unconfined
// and under confine run with its defaults. Start-up is not timed.
func BenchmarkCommandThroughput(b *testing.B) {
	gateway.NeedWorld(b)
	const block = 128 << 10
	const client = `import socket, sys
s, block = socket.create_connection(("127.0.0.1", sys.argv[1])), bytes(int(sys.argv[2]))
print(flush=True)
for _ in range(int(sys.argv[3])): s.sendall(block)
s.shutdown(socket.SHUT_WR)
s.recv(1)`
	for _, way := range append([]confine.Backend{"direct"}, needs.Candidates()...) {
		b.Run(string(way), func(b *testing.B) {
			l := listen(b, "127.0.0.1:0")
			port := strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
			args := []string{tool(b, "python3"), "-c", client, port, strconv.Itoa(block), strconv.Itoa(b.N)}
			cmd := exec.CommandContext(b.Context(), args[0], args[1:]...)
			if way != "direct" {
				needs.Backend(b, way)
				c := cli{TB: b, binary: testenv.Binary(b), dir: testenv.TempDir(b), backend: way}
				cmd = c.command(append([]string{"--allow-port", port, "--"}, args...)...)
			}
			awaitLine(b, cmd)
			conn, err := l.Accept()
			if err != nil {
				b.Fatal(err)
			}
			b.SetBytes(block)
			b.ResetTimer()
			got, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, block))
			b.StopTimer()
			conn.Close()
			if ended := cmd.Wait(); err != nil || ended != nil || got != int64(b.N)*block {
				b.Fatalf("got %d bytes: %v, %v", got, err, ended)
			}
		})
	}
}
