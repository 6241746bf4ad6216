package gateway

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

// server is a TCP server that the test owns.
type server struct {
	netip.AddrPort
	accepted atomic.Int32
}

func serve(t testing.TB, addr string, handle func(*net.TCPConn)) *server {
	t.Helper()
	l, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	return serveOn(t, l.(*net.TCPListener), handle)
}

func serveOn(t testing.TB, l *net.TCPListener, handle func(*net.TCPConn)) *server {
	s := &server{AddrPort: l.Addr().(*net.TCPAddr).AddrPort()}
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			c, err := l.AcceptTCP()
			if err != nil {
				return
			}
			s.accepted.Add(1)
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
	return s
}

// echo hides the connection's type, so that io.Copy takes no pipes.
func echo(c *net.TCPConn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 4096)) // The client checks what it gets.
}

// echoes reports whether c leads to an echo server.
func echoes(c net.Conn) bool {
	got := make([]byte, 4)
	if c.SetDeadline(time.Now().Add(20*time.Second)) != nil {
		return false
	}
	if _, err := io.WriteString(c, "ping"); err != nil {
		return false
	}
	_, err := io.ReadFull(c, got)
	return err == nil && string(got) == "ping"
}

// denials records what a gateway refuses.
type denials struct {
	mu   sync.Mutex
	seen []string
}

func (d *denials) add(denial plan.Denial) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if line := string(denial.Op) + " " + denial.Target + " | " + denial.Hint; !slices.Contains(d.seen, line) {
		d.seen = append(d.seen, line)
	}
}

func (d *denials) want(t testing.TB, want ...string) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(d.seen, want) {
		t.Errorf("denials: got %q, want %q", d.seen, want)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
