package gateway_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// These tests show how a connection between a run and the host ends, whichever side made it.

// endScript connects or accepts, and then takes each step that it is given.
const endScript = `import socket, struct, sys
way, port = sys.argv[1], int(sys.argv[2])
if way == "publish":
    server = socket.create_server(("127.0.0.1", port))
    print("ready", flush=True)
    s = server.accept()[0]
else:
    print("ready", flush=True)
    s = socket.socket()
    if "linger-first" in sys.argv: s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    s.connect(("allowed.test" if way == "host" else "127.0.0.1", port))
s.settimeout(20)
got = b""
for step in sys.argv[3:]:
    if step == "ask": s.sendall(b"?")
    if step == "send": s.sendall(bytes(range(256)) * 8192)
    if step == "echo": s.sendall(got)
    if step == "peek": s.recv(1, socket.MSG_PEEK)
    if step == "shut": s.shutdown(socket.SHUT_WR)
    if step == "linger" or step == "linger-first" and way == "publish": s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if step == "close": s.close()
    if step == "wait": sys.stdin.read()
    if step == "drain":
        try:
            while part := s.recv(65536): got += part
            print(len(got), "end")
        except ConnectionResetError:
            print(len(got), "reset")`

// sent is what the script's "send" sends.
func sent() string {
	var block [256]byte
	for i := range block {
		block[i] = byte(i)
	}
	return strings.Repeat(string(block[:]), 8192)
}

type ending struct {
	name, steps string
	// host plays the other end, and printed is what the script must then have seen.
	host    func(*testing.T, *net.TCPConn)
	printed string
}

func wantStream(t *testing.T, c *net.TCPConn, want string, end error) {
	t.Helper()
	if got, err := io.ReadAll(c); string(got) != want || !errors.Is(err, end) {
		t.Errorf("the host got %d bytes and %v, want %d and %v", len(got), err, len(want), end)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func endings() []ending {
	data := sent()
	send := func(t *testing.T, c *net.TCPConn, text string) {
		_, err := io.WriteString(c, text)
		noError(t, err)
	}
	resetAfter := func(text string) func(*testing.T, *net.TCPConn) {
		return func(t *testing.T, c *net.TCPConn) {
			_, err := c.Read(make([]byte, 1))
			noError(t, err)
			send(t, c, text)
			noError(t, errors.Join(c.SetLinger(0), c.Close()))
		}
	}
	return []ending{
		{"the run half-closes", "send shut drain", func(t *testing.T, c *net.TCPConn) {
			wantStream(t, c, data, nil)
			send(t, c, data)
			noError(t, c.Close())
		}, fmt.Sprintln(len(data), "end")},
		{"the host half-closes", "drain echo close wait", func(t *testing.T, c *net.TCPConn) {
			send(t, c, data)
			noError(t, c.CloseWrite())
			wantStream(t, c, data, nil)
		}, fmt.Sprintln(len(data), "end")},
		{"the host closes in silence", "drain", func(t *testing.T, c *net.TCPConn) { noError(t, c.Close()) }, "0 end\n"},
		{"the run closes in silence", "close wait", func(t *testing.T, c *net.TCPConn) { wantStream(t, c, "", nil) }, ""},
		{"the run exits", "send", func(t *testing.T, c *net.TCPConn) { wantStream(t, c, data, nil) }, ""},
		{"the host resets", "ask drain", resetAfter(""), "0 reset\n"},
		{"the host resets after a part", "ask drain", resetAfter("part"), "4 reset\n"},
		{"the run resets", "linger close wait", func(t *testing.T, c *net.TCPConn) { wantStream(t, c, "", unix.ECONNRESET) }, ""},
		{"the run means to reset from the start", "linger-first close wait", func(t *testing.T, c *net.TCPConn) { wantStream(t, c, "", unix.ECONNRESET) }, ""},
		{"the run closes with data unread", "peek close wait", func(t *testing.T, c *net.TCPConn) {
			send(t, c, "unread")
			wantStream(t, c, "", unix.ECONNRESET)
		}, ""},
	}
}

func TestEachSideSeesHowAConnectionEnds(t *testing.T) {
	everywhere(t, func(t *testing.T, backend confine.Backend) {
		for _, way := range []string{"port", "host", "publish"} {
			for _, e := range endings() {
				t.Run(way+"/"+e.name, func(t *testing.T) { e.try(t, backend, way) })
			}
		}
	})
}

func (e ending) try(t *testing.T, backend confine.Backend, way string) {
	const patience = 30 * time.Second
	l := listen(t, ":0").(*net.TCPListener)
	port := l.Addr().(*net.TCPAddr).Port
	policy, meet := confine.Policy{AllowPorts: []int{port}}, l.AcceptTCP
	noError(t, l.SetDeadline(time.Now().Add(patience)))
	switch way {
	case "host":
		policy = hosts(fmt.Sprint("allowed.test:", port))
	case "publish":
		l.Close()
		policy = confine.Policy{Publish: []int{port}}
		meet = func() (*net.TCPConn, error) {
			return net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		}
	}
	args := append([]string{tool(t, "python3"), "-c", endScript, way, strconv.Itoa(port)}, strings.Fields(e.steps)...)
	cmd := command(t, backend, policy, args...)
	input, endInput := io.Pipe()
	output, w := io.Pipe()
	defer endInput.Close()
	defer output.Close()
	cmd.Stdin, cmd.Stdout = input, w
	result := make(chan confine.Result, 1)
	go func() { result <- confine.Run(t.Context(), cmd); w.Close() }()
	lines := bufio.NewReader(output)
	if _, err := lines.ReadString('\n'); err != nil {
		t.Fatalf("got %+v", <-result)
	}
	c, err := meet()
	if errors.Is(err, unix.ECONNRESET) && strings.HasPrefix(e.steps, "linger") { // The reset came before the dial had returned.
		endInput.Close()
		<-result
		return
	}
	noError(t, err)
	defer c.Close()
	noError(t, c.SetDeadline(time.Now().Add(patience)))
	e.host(t, c)
	endInput.Close()
	printed, _ := io.ReadAll(lines) // A pipe in memory does not fail.
	if res := <-result; res.Status != confine.StatusOK || string(printed) != e.printed {
		t.Errorf("got %s, %q, %q; want %q", res.Status, printed, res.Stderr, e.printed)
	}
}
