package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// These tests run real clients through confine.Run, on each backend, as root and as a user.

func onEachBackend(t *testing.T, test func(*testing.T, confine.Backend)) {
	gateway.NeedWorld(t)
	needs.EachBackend(t, test)
}

func everywhere(t *testing.T, test func(*testing.T, confine.Backend)) {
	gateway.NeedWorld(t)
	testenv.AlsoAsUser(t)
	needs.EachBackend(t, test)
}

// web serves "hello" on every address of the world, and counts connections.
func web(t *testing.T) (port string, connections *atomic.Int32) {
	l, err := net.Listen("tcp", ":0")
	if err != nil {
		t.Fatal(err)
	}
	connections = new(atomic.Int32)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		},
	}
	go server.Serve(l) //nolint:errcheck // It ends with the test.
	t.Cleanup(func() { server.Close() })
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port), connections
}

// tool returns a program of the system's, which unlike a version manager's shim
// works for every user and with any HOME.
func tool(t testing.TB, name string) string {
	if _, err := os.Stat("/usr/bin/" + name); err == nil {
		return "/usr/bin/" + name
	}
	return testenv.Tool(t, name)
}

func command(t *testing.T, backend confine.Backend, policy confine.Policy, args ...string) confine.Command {
	return confine.Command{Args: args, Root: testenv.TempDir(t), Policy: policy, Backend: backend}
}

func hosts(list ...string) confine.Policy { return confine.Policy{AllowHosts: list} }

func wantHello(t *testing.T, res confine.Result) {
	t.Helper()
	if res.Status != confine.StatusOK || !strings.HasSuffix(strings.TrimSpace(string(res.Stdout)), "hello") {
		t.Errorf("got %s, %q, %q, %+v", res.Status, res.Stdout, res.Stderr, res.Denials)
	}
}

func wantBlocked(t *testing.T, res confine.Result, target, hint string) {
	t.Helper()
	real := slices.DeleteFunc(res.Denials, func(d confine.Denial) bool { return d.Tolerated })
	if res.Status != confine.StatusBlocked || len(real) != 1 || real[0].Op != confine.OpConnect || real[0].Target != target || real[0].Hint != hint {
		t.Errorf("got %s, %q, %+v; want %s blocked with %q", res.Status, res.Stderr, real, target, hint)
	}
}

const (
	javaClient = `class Get { public static void main(String[] a) throws Exception {
		System.out.write(java.net.URI.create(a[0]).toURL().openStream().readAllBytes()); System.out.flush(); } }`
	nodeClient   = `fetch(process.argv[1]).then(r => r.text()).then(console.log)`
	socketClient = `import socket, sys
s = socket.create_connection((sys.argv[1], sys.argv[2]))
s.sendall(b"GET / HTTP/1.0\r\n\r\n")
print(s.makefile().read())`
)

func TestEveryClientReachesAnAllowedNameWithNoSetUp(t *testing.T) {
	everywhere(t, everyClientReachesAnAllowedNameWithNoSetUp)
}

func everyClientReachesAnAllowedNameWithNoSetUp(t *testing.T, backend confine.Backend) {
	port, connections := web(t)
	address := "http://allowed.test:" + port
	source := filepath.Join(testenv.TempDir(t), "Get.java")
	if err := os.WriteFile(source, []byte(javaClient), 0o644); err != nil {
		t.Fatal(err)
	}
	for name, args := range map[string][]string{
		"curl":    {"-sS", address},
		"node":    {"-e", nodeClient, address},
		"java":    {"-XX:TieredStopAtLevel=1", source, address},
		"python3": {"-c", socketClient, "allowed.test", port},
	} {
		t.Run(name, func(t *testing.T) {
			args := append([]string{tool(t, name)}, args...)
			before := connections.Load()
			wantBlocked(t, confine.Run(t.Context(), command(t, backend, hosts(), args...)), "allowed.test", "--allow-host allowed.test")
			if connections.Load() != before {
				t.Error("an empty allow-list let a connection through")
			}
			wantHello(t, confine.Run(t.Context(), command(t, backend, hosts("allowed.test:"+port), args...)))
		})
	}
}

func TestEachRefusalIsReportedAndItsHintWorks(t *testing.T) {
	everywhere(t, eachRefusalIsReportedAndItsHintWorks)
}

func eachRefusalIsReportedAndItsHintWorks(t *testing.T, backend confine.Backend) {
	port, connections := web(t)
	for _, c := range []struct{ host, granted, hint string }{
		{"allowed.test", "allowed.test", "--allow-host allowed.test:" + port},
		{"inward.test", "inward.test:" + port, "--allow-port " + port},
		{"localhost", "localhost:" + port, "--allow-port " + port},
		{"own.test", "own.test:" + port, "--allow-host 192.0.2.1:" + port},
		{"203.0.113.10", "allowed.test:" + port, "--allow-host 203.0.113.10:" + port},
		{"[2001:db8::10]", "six.test:" + port, "--allow-host '[2001:db8::10]:" + port + "'"},
	} {
		t.Run(c.host, func(t *testing.T) {
			target := c.host + ":" + port
			cmd := command(t, backend, hosts(c.granted), tool(t, "curl"), "-sS", "http://"+target)
			before := connections.Load()
			wantBlocked(t, confine.Run(t.Context(), cmd), target, c.hint)
			if connections.Load() != before {
				t.Error("the server saw a connection")
			}
			flag, value, _ := strings.Cut(c.hint, " ")
			if n, err := strconv.Atoi(value); flag == "--allow-port" && err == nil {
				cmd.Policy.AllowPorts = []int{n}
			} else {
				cmd.Policy.AllowHosts = append(cmd.Policy.AllowHosts, strings.Trim(value, "'"))
			}
			wantHello(t, confine.Run(t.Context(), cmd))
		})
	}
}

func TestARunsRefusedLookupStaysInside(t *testing.T) {
	onEachBackend(t, aRunsRefusedLookupStaysInside)
}

func aRunsRefusedLookupStaysInside(t *testing.T, backend confine.Backend) {
	queries := gateway.ServeNames(t, nil)
	lookup := func(name string, observe confine.Observe) confine.Result {
		policy := confine.Policy{AllowHosts: []string{"*.wild.test"}, Observe: observe}
		return confine.Run(t.Context(), command(t, backend, policy, tool(t, "getent"), "ahosts", name))
	}
	modes := []confine.Observe{confine.ObserveAll}
	if backend == confine.BackendNamespace { // The other cannot run unobserved.
		modes = append(modes, confine.ObserveOff)
	}
	for _, observe := range modes {
		wantBlocked(t, lookup("secret.other.test", observe), "secret.other.test", "--allow-host secret.other.test")
	}
	datagram := `import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b"secret", ("203.0.113.53", 53))`
	for _, granted := range []string{"*.wild.test", "203.0.113.53:53"} {
		if res := confine.Run(t.Context(), command(t, backend, hosts(granted), tool(t, "python3"), "-c", datagram)); !res.Started {
			t.Errorf("got %+v", res.Reason)
		}
	}
	if res := lookup("a.wild.test", ""); res.Status != confine.StatusOK || queries.Load() != 0 {
		t.Errorf("got %s, %+v after %d queries", res.Status, res.Denials, queries.Load())
	}
	if res := lookup("missing.wild.test", ""); res.Status != confine.StatusNonzero || queries.Load() == 0 {
		t.Errorf("an allowed name that does not exist: got %s after %d queries", res.Status, queries.Load())
	}
}

func TestAPublishedServerIsReachedFromTheHost(t *testing.T) {
	everywhere(t, aPublishedServerIsReachedFromTheHost)
}

func aPublishedServerIsReachedFromTheHost(t *testing.T, backend confine.Backend) {
	const server = `import socket
s = socket.create_server(("127.0.0.1", 7100))
print("ready", flush=True)
s.accept()[0].sendall(b"hello")`
	for _, publish := range [][]int{nil, {7100}} {
		cmd := command(t, backend, confine.Policy{Publish: publish}, tool(t, "python3"), "-c", server)
		ctx, cancel := context.WithCancel(t.Context())
		output, w := io.Pipe()
		cmd.Stdout = w
		result := make(chan confine.Result, 1)
		go func() { result <- confine.Run(ctx, cmd); w.Close() }()
		if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
			t.Fatalf("got %+v", <-result)
		}
		var got []byte
		if c, err := net.Dial("tcp", "127.0.0.1:7100"); err == nil {
			got, _ = io.ReadAll(c) // A failure shows as missing data.
			c.Close()
		}
		cancel()
		<-result
		if (string(got) == "hello") != (publish != nil) {
			t.Errorf("publishing %v: got %q", publish, got)
		}
	}
}

func TestARunHoldsAThousandConnections(t *testing.T) {
	onEachBackend(t, aRunHoldsAThousandConnections)
}

func aRunHoldsAThousandConnections(t *testing.T, backend confine.Backend) {
	port, connections := web(t)
	const client = `import socket, sys
held = [socket.create_connection(("allowed.test", sys.argv[1])) for _ in range(1000)]
for s in held: s.sendall(b"GET / HTTP/1.0\r\n\r\n")
print(*{s.makefile().read()[-5:] for s in held})`
	cmd := command(t, backend, hosts("allowed.test:"+port), tool(t, "python3"), "-c", client, port)
	cmd.Limits.MaxOpenFiles = 1100
	res := confine.Run(t.Context(), cmd)
	wantHello(t, res)
	if string(res.Stdout) != "hello\n" || connections.Load() != 1000 {
		t.Errorf("got %q over %d connections", res.Stdout, connections.Load())
	}
}
