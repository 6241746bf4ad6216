package gateway_test

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/supervise"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/testenv"
)

// liveRun is a run that evaluates one line of Python at a time.
type liveRun struct {
	t      *testing.T
	cmd    engine.Command
	gate   supervise.Gate
	input  *io.PipeWriter
	output *bufio.Reader
	result chan engine.Result
}

const evaluator = `import socket, sys
def get(host, port):
    with socket.create_connection((host, port)) as s:
        s.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return s.makefile().read()[-5:]
held = []
for line in sys.stdin:
    try: print(eval(line), flush=True)
    except OSError: print("failed", flush=True)`

func startLive(t *testing.T, backend confine.Backend, cmd engine.Command) *liveRun {
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	cmd.Spec = resolve.Spec{Args: []string{tool(t, "python3"), "-c", evaluator}, Root: testenv.TempDir(t)}
	cmd.Backend, cmd.Stdin, cmd.Stdout = engine.Backend(backend), stdin, stdout
	r := &liveRun{t: t, cmd: cmd, input: input, output: bufio.NewReader(output), result: make(chan engine.Result, 1)}
	go func() {
		r.result <- engine.Run(t.Context(), cmd, engine.Options{Gate: &r.gate})
		stdin.Close()
		stdout.Close()
	}()
	r.want("1", "1")
	return r
}

func (r *liveRun) want(expression, want string) {
	r.t.Helper()
	fmt.Fprintln(r.input, expression)
	if got, err := r.output.ReadString('\n'); strings.TrimSpace(got) != want {
		r.t.Fatalf("%s: got %q, %v; want %s", expression, got, err, want)
	}
}

// allow returns the message of the failure, if there is one.
func (r *liveRun) allow(hosts []string, ports ...int) string {
	if failure := engine.Allow(&r.cmd, &r.gate, hosts, ports); failure != nil {
		return failure.Message
	}
	return ""
}

// end returns the targets of the refused connections.
func (r *liveRun) end() (refused []string) {
	r.input.Close()
	for _, d := range (<-r.result).Denials {
		if d.Op == "connect" && !d.Tolerated {
			refused = append(refused, d.Target)
		}
	}
	return refused
}

func get(host, port string) string { return fmt.Sprintf("get(%q, %s)", host, port) }

func TestAGrantIsAddedToALiveRun(t *testing.T) { everywhere(t, aGrantIsAddedToALiveRun) }

func aGrantIsAddedToALiveRun(t *testing.T, backend confine.Backend) {
	port, connections := web(t)
	second, _ := web(t)
	number, _ := strconv.Atoi(port)
	reported := make(chan struct{}, 64)
	r := startLive(t, backend, engine.Command{OnDenial: func(d engine.Denial) {
		if d.Op == "connect" && !d.Tolerated {
			reported <- struct{}{}
		}
	}})
	var refused []string
	for _, c := range []struct{ host, port, grant, target string }{
		{"allowed.test", port, "allowed.test:" + port, "allowed.test"},
		{"allowed.test", second, "allowed.test:" + second, "allowed.test:" + second},
		{"a.wild.test", port, "*.wild.test:" + port, "a.wild.test"},
		{"a.wild.test", second, "*.wild.test:" + second, "a.wild.test:" + second},
		{"203.0.113.10", port, "203.0.113.10:" + port, "203.0.113.10:" + port},
		{"2001:db8::10", port, "[2001:db8::10]:" + port, "[2001:db8::10]:" + port},
		{"127.0.0.1", port, "", "127.0.0.1:" + port},
	} {
		before := connections.Load()
		r.want(get(c.host, c.port), "failed")
		if connections.Load() != before {
			t.Errorf("%s was reached before its grant", c.host)
		}
		hosts, ports := []string{c.grant}, []int(nil)
		if c.grant == "" {
			hosts, ports = nil, []int{number}
		} else {
			<-reported // An attempt is judged by the grants that hold when the supervisor hears of it.
		}
		if failure := r.allow(hosts, ports...) + r.allow(hosts, ports...); failure != "" {
			t.Fatal(failure)
		}
		r.want(get(c.host, c.port), "hello")
		refused = append(refused, c.target)
	}
	if failure := r.allow([]string{"own.test:" + second}); failure != "" {
		t.Fatal(failure)
	}
	r.want(get("own.test", second), "failed")
	refused = append(refused, "own.test:"+second)
	if got := r.end(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(refused))) {
		t.Errorf("refused %v, want %v", got, refused)
	}
	if failure := r.allow([]string{"other.test"}); !strings.Contains(failure, "has ended") {
		t.Errorf("after the end: %q", failure)
	}
}

func TestAGrantThatFailsAddsNothing(t *testing.T) { onEachBackend(t, aGrantThatFailsAddsNothing) }

func aGrantThatFailsAddsNothing(t *testing.T, backend confine.Backend) {
	port, _ := web(t)
	good := "allowed.test:" + port
	r := startLive(t, backend, engine.Command{Publish: []int{7101}, AllowHosts: []string{"six.test"}})
	r.want(`held.append(socket.create_server(("127.0.0.1", 7102)))`, "None")
	for want, failure := range map[string]string{
		"not a URL":      r.allow([]string{good, "http://a.test"}),
		"between 1 and":  r.allow([]string{good}, 0),
		"one way only":   r.allow([]string{good}, 7101),
		"already in use": r.allow([]string{good}, 7102),
		"stands for":     r.allow([]string{good, "198.18.0.2"}),
	} {
		if !strings.Contains(failure, want) {
			t.Errorf("got %q, want %q", failure, want)
		}
	}
	r.want(get("allowed.test", port), "failed")
	r.want("held.pop().close()", "None")
	if failure := r.allow([]string{good}, 7102); failure != "" {
		t.Fatal(failure)
	}
	r.want(get("allowed.test", port), "hello")
	r.end()
}
