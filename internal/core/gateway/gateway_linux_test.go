package gateway

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/testenv"
)

// run plays a confined command: a network namespace with a gateway.
type run struct {
	*Gateway
	denials
	t testing.TB
}

// newNamespace returns a maker of sockets in a new network namespace.
func newNamespace(t testing.TB) func(domain, typ, proto int) (int, error) {
	needWorld(t)
	calls, ready := make(chan func()), make(chan error)
	go func() {
		runtime.LockOSThread() // The thread ends with this goroutine.
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = raiseLoopback()
		}
		ready <- err
		for call := range calls {
			call()
		}
	}()
	t.Cleanup(func() { close(calls) })
	if err := <-ready; err != nil {
		t.Fatal(err)
	}
	return func(domain, typ, proto int) (fd int, err error) {
		done := make(chan struct{})
		calls <- func() { fd, err = unix.Socket(domain, typ|unix.SOCK_CLOEXEC, proto); close(done) }
		<-done
		return fd, err
	}
}

// The main thread must stay in the world, as /proc/self describes it.
func init() { runtime.LockOSThread() }

var resolverAddr = sockaddr(netip.MustParseAddrPort("127.0.0.1:53"))

func foothold(t testing.TB, socket func(int, int, int) (int, error)) Inside {
	dns := must(socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	if err := unix.Bind(dns, resolverAddr); err != nil {
		t.Fatal(err)
	}
	return Inside{DNS: dns, Socket: socket}
}

func startRun(t testing.TB, grants Grants) *run {
	t.Helper()
	return startRouted(t, must(newRouter(grants)))
}

func startRouted(t testing.TB, router *router) *run {
	t.Helper()
	r := &run{t: t}
	r.Gateway = must(start(router, foothold(t, newNamespace(t)), r.add))
	t.Cleanup(r.Close)
	return r
}

func question(name string, kind dnsmessage.Type) []byte {
	m := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}},
	}
	return must(m.Pack())
}

func (r *run) ask(name string, kind dnsmessage.Type) (m dnsmessage.Message) {
	r.t.Helper()
	fd := must(r.inside.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	err := unix.Sendto(fd, question(name, kind), 0, resolverAddr)
	socket := must(pollable(fd))
	defer socket.Close()
	packet := make([]byte, 1024)
	err = errors.Join(err, socket.SetDeadline(time.Now().Add(20*time.Second)))
	if err := errors.Join(err, m.Unpack(packet[:must(socket.Read(packet))])); err != nil {
		r.t.Fatal(err)
	}
	return m
}

// lookup returns the zero address for a name that does not resolve.
func (r *run) lookup(name string) netip.Addr {
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr
	}
	for _, answer := range r.ask(name, dnsmessage.TypeA).Answers {
		return netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A)
	}
	return netip.Addr{}
}

func (r *run) dial(name string, port uint16) (*net.TCPConn, error) {
	addr := r.lookup(name)
	if !addr.IsValid() {
		return nil, errors.New("no such host")
	}
	conn, err := r.inside.dial(r.t.Context(), netip.AddrPortFrom(addr, port))
	tcp, _ := conn.(*net.TCPConn)
	return tcp, err
}

func (r *run) reaches(name string, port uint16) bool {
	c, err := r.dial(name, port)
	if err != nil {
		return false
	}
	defer c.Close()
	return echoes(c)
}

// serveNames plays the world's nameserver, which knows only these names, and counts its queries.
func serveNames(t testing.TB, addresses map[string]string) *atomic.Int32 {
	needWorld(t)
	socket := must(net.ListenPacket("udp", nameserver+":53"))
	t.Cleanup(func() { socket.Close() })
	var count atomic.Int32
	go func() {
		for packet := make([]byte, maxQuery); ; {
			n, client, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			count.Add(1)
			if q, ok := parseQuery(packet[:n]); ok {
				reply := q.reply(dnsmessage.RCodeNameError)
				if address, known := addresses[strings.TrimSuffix(q.question.Name.String(), ".")]; known {
					reply = q.reply(dnsmessage.RCodeSuccess, netip.MustParseAddr(address))
				}
				_, _ = socket.WriteTo(reply, client) // The client times out.
			}
		}
	}()
	return &count
}

func TestOnlyGrantsAreReached(t *testing.T) {
	needWorld(t)
	s := serve(t, ":8080", echo)
	ungranted := serve(t, ":8081", echo)
	for _, c := range []struct{ grant, name string }{
		{"allowed.test:8080", "ALLOWED.test"}, {"*.wild.test:8080", "a.wild.test"}, {"six.test:8080", "six.test"},
		{remote4 + ":8080", remote4}, {"[" + remote6 + "]:8080", remote6}, {"127.0.0.2:8080", "127.0.0.2"}, {"[::1]:8080", "::1"},
	} {
		before := s.accepted.Load()
		if startRun(t, grant(t, "other.test:8080")).reaches(c.name, 8080) || s.accepted.Load() != before {
			t.Errorf("%s is reached without its grant", c.name)
		}
		r := startRun(t, grant(t, c.grant))
		if !r.reaches(c.name, 8080) {
			t.Errorf("%s is not reached with %s", c.name, c.grant)
		}
		if r.reaches(c.name, 8081) || ungranted.accepted.Load() != 0 {
			t.Errorf("%s opens another port", c.grant)
		}
		r.want(t)
	}
}

func TestDefaultPorts(t *testing.T) {
	r := startRun(t, grant(t, "allowed.test"))
	for port, want := range map[uint16]bool{80: true, 443: true, 22: false} {
		serve(t, fmt.Sprint(remote4, ":", port), echo)
		if got := r.reaches("allowed.test", port); got != want {
			t.Errorf("port %d: reached is %v", port, got)
		}
	}
}

func TestNoQueryLeavesForARefusedName(t *testing.T) {
	queries := serveNames(t, nil)
	r := startRun(t, grant(t, "*.wild.test"))
	for _, name := range []string{"Secret.other.test", "wild.test", "a b.wild.test", "*.wild.test"} {
		if m := r.ask(name, dnsmessage.TypeTXT); m.RCode != dnsmessage.RCodeNameError {
			t.Errorf("%s: %v", name, m.RCode)
		}
	}
	if n := queries.Load(); n != 0 {
		t.Errorf("%d queries left", n)
	}
	if m := r.ask("missing.wild.test", dnsmessage.TypeA); m.RCode != dnsmessage.RCodeNameError || queries.Load() == 0 {
		t.Errorf("an allowed name gave %v after %d queries", m.RCode, queries.Load())
	}
	r.want(t, "connect secret.other.test | --allow-host secret.other.test", "connect wild.test | --allow-host wild.test",
		`connect "a b.wild.test" | `, `connect "*.wild.test" | `)
}

func TestHarmlessLookupsAreNotDenials(t *testing.T) {
	r := startRun(t, Grants{})
	for _, name := range []string{"localhost", "app.localhost", must(os.Hostname())} {
		if addr := r.lookup(name); addr != loopback4() {
			t.Errorf("%s is %v", name, addr)
		}
	}
	if m := r.ask("10.113.0.203.in-addr.arpa", dnsmessage.TypePTR); m.RCode != dnsmessage.RCodeNameError {
		t.Errorf("a reverse lookup gave %v", m.RCode)
	}
	r.want(t)
}

func TestANameThatLeadsToThisHost(t *testing.T) {
	needWorld(t)
	s := serve(t, ":8080", echo)
	for _, c := range []struct {
		name, hint string
		remedy     Grants
	}{
		{"inward.test", "--allow-port 8080", Grants{Ports: []uint16{8080}}},
		{"own.test", "--allow-host " + ownAddress + ":8080", grant(t, ownAddress+":8080")},
	} {
		before := s.accepted.Load()
		grants := grant(t, c.name+":8080")
		r := startRun(t, grants)
		if r.reaches(c.name, 8080) || r.reaches(r.standIns[c.name].String(), 8080) || s.accepted.Load() != before {
			t.Errorf("%s is reached", c.name)
		}
		r.want(t, "connect "+c.name+":8080 | "+c.hint)
		c.remedy.Hosts = append(c.remedy.Hosts, grants.Hosts...)
		if !startRun(t, c.remedy).reaches(c.name, 8080) {
			t.Errorf("%s does not open %s", c.hint, c.name)
		}
	}
	before := s.accepted.Load()
	r := startRun(t, grant(t, "localhost:8080"))
	if r.reaches("localhost", 8080) || s.accepted.Load() != before {
		t.Error("the name localhost opens the host's loopback")
	}
	r.want(t, "connect localhost:8080 | --allow-port 8080")
}

func TestAllowPortAndPublish(t *testing.T) {
	needWorld(t)
	serve(t, "127.0.0.1:7001", echo)
	serve(t, "[::1]:7002", echo)
	closed := serve(t, "127.0.0.1:7003", echo)
	r := startRun(t, Grants{Ports: []uint16{7001, 7002, 7001}, Publish: []uint16{7004, 7005, 7004}})
	if !r.reaches("127.0.0.1", 7001) || !r.reaches("::1", 7001) || !r.reaches("127.0.0.1", 7002) {
		t.Error("a granted port is not reached")
	}
	if r.reaches("127.0.0.1", 7003) || closed.accepted.Load() != 0 {
		t.Error("another port is reached")
	}
	for _, at := range []string{"0.0.0.0:7004", "[::1]:7005", "0.0.0.0:7006"} {
		serveOn(t, must(r.inside.listen(netip.MustParseAddrPort(at))).(*net.TCPListener), echo)
	}
	for at, want := range map[string]bool{
		"127.0.0.1:7004": true, "[::1]:7004": true, "127.0.0.1:7005": true, "127.0.0.1:7006": false, ownAddress + ":7004": false,
	} {
		c, err := net.Dial("tcp", at)
		if got := err == nil && echoes(c); got != want {
			t.Errorf("%s: reached is %v", at, got)
		}
		if err == nil {
			c.Close()
		}
	}
	r.want(t)
}

func TestTheRunKeepsAGrantedPortOnItsLoopback(t *testing.T) {
	r := startRun(t, grant(t, "allowed.test:8080"))
	serveOn(t, must(r.inside.listen(netip.MustParseAddrPort("127.0.0.1:8080"))).(*net.TCPListener), echo)
	if !r.reaches("127.0.0.1", 8080) {
		t.Error("the run's own server is not reached")
	}
	if _, err := r.inside.listen(netip.MustParseAddrPort("0.0.0.0:8080")); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("a known gap has closed, so the docs must change: %v", err)
	}
}

func TestReview(t *testing.T) {
	r := startRun(t, grant(t, "allowed.test", "198.18.0.2:22", "["+remote6+"]:22"))
	standIn := r.lookup("allowed.test").String()
	for target, want := range map[string]string{
		standIn + ":443":              "",
		"[::ffff:" + standIn + "]:80": "",
		standIn + ":0":                "",
		standIn + ":22":               "allowed.test:22 | --allow-host allowed.test:22",
		"198.18.0.1:3000":             "",
		"198.18.0.2:22":               "",
		"[" + remote6 + "]:22":        "",
		"[" + remote6 + "]:23":        "[2001:db8::10]:23 | --allow-host '[2001:db8::10]:23'",
		remote4 + ":443":              "203.0.113.10:443 | --allow-host 203.0.113.10:443",
		"169.254.0.1:80":              "169.254.0.1:80 | ",
		"/run/some.sock":              "/run/some.sock | earlier",
	} {
		got := ""
		if d, kept := r.Review(plan.Denial{Op: plan.OpConnect, Target: target, Hint: "earlier"}); kept {
			got = d.Target + " | " + d.Hint
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func TestThroughTheCallersProxy(t *testing.T) {
	serveNames(t, nil)
	direct := serve(t, remote4+":443", echo)
	asked := make(chan string, 10)
	proxy := serve(t, "127.0.0.1:0", func(c *net.TCPConn) {
		req := must(http.ReadRequest(bufio.NewReader(c)))
		asked <- req.Method + " " + req.RequestURI + " " + req.Header.Get("Proxy-Authorization")
		if req.RequestURI == "allowed.test:443" {
			fmt.Fprint(c, "HTTP/1.1 403 Forbidden\r\n\r\nping")
			return
		}
		fmt.Fprint(c, "HTTP/1.1 200 OK\r\n\r\nbanner")
	})
	t.Setenv("HTTPS_PROXY", "http://user:p%40ss@"+proxy.String())
	t.Setenv("NO_PROXY", "other.test")
	r := startRun(t, grant(t, "unresolved.test", "allowed.test", "other.test", "inward.test"))

	c := must(r.dial("unresolved.test", 443))
	if got, err := io.ReadAll(c); string(got) != "banner" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	c.Close()
	if got := <-asked; got != "CONNECT unresolved.test:443 Basic dXNlcjpwQHNz" {
		t.Errorf("the proxy was asked %q", got)
	}
	if r.reaches("allowed.test", 443) || direct.accepted.Load() != 0 {
		t.Error("the proxy's refusal was bypassed")
	}
	if !r.reaches("other.test", 443) || r.reaches("inward.test", 443) || proxy.accepted.Load() != 2 {
		t.Errorf("NO_PROXY or the address check was ignored: the proxy saw %d connections", proxy.accepted.Load())
	}
}

func TestThroughASOCKSProxy(t *testing.T) {
	needWorld(t)
	proxy := serve(t, "127.0.0.1:0", func(c *net.TCPConn) {
		for _, step := range [][2]string{
			{"\x05\x01\x00", "\x05\x00"},
			{"\x05\x01\x00\x03\x0callowed.test\x01\xbb", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"},
		} {
			got := make([]byte, len(step[0]))
			if _, err := io.ReadFull(c, got); err != nil || string(got) != step[0] {
				return
			}
			fmt.Fprint(c, step[1])
		}
		echo(c)
	})
	t.Setenv("HTTPS_PROXY", "socks5://"+proxy.String())
	if !startRun(t, grant(t, "allowed.test")).reaches("allowed.test", 443) {
		t.Error("not reached")
	}
}

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// More streams than pipes, all stalled at first, take both ways of moving data.
func TestStreamsArriveWholeAcrossAHalfClose(t *testing.T) {
	needWorld(t)
	s := serve(t, "127.0.0.1:0", func(c *net.TCPConn) {
		time.Sleep(200 * time.Millisecond)
		must(c.Write(must(io.ReadAll(c))))
	})
	r := startRun(t, Grants{Ports: []uint16{s.Port()}})
	data := random(6<<20 + 2*maxPipes)
	var wg sync.WaitGroup
	for i := range 2 * maxPipes {
		c := must(r.dial("127.0.0.1", s.Port()))
		wg.Go(func() {
			defer c.Close()
			must(c.Write(data[i:]))
			err := c.CloseWrite()
			if got := must(io.ReadAll(c)); err != nil || !bytes.Equal(got, data[i:]) {
				t.Errorf("stream %d: %d bytes came back, %v", i, len(got), err)
			}
		})
	}
	wg.Wait()
}

func TestUrgentDataDoesNotStallAStream(t *testing.T) {
	needWorld(t)
	s := serve(t, "127.0.0.1:0", echo)
	c := must(startRun(t, Grants{Ports: []uint16{s.Port()}}).dial("127.0.0.1", s.Port()))
	defer c.Close()
	if !ask(c, func(fd int) bool { return unix.Send(fd, []byte("!"), unix.MSG_OOB) == nil }) || !echoes(c) {
		t.Error("the stream stalled")
	}
}

func TestACutOffTransferDoesNotLookWhole(t *testing.T) {
	needWorld(t)
	s := serve(t, "127.0.0.1:0", func(c *net.TCPConn) {
		must(c.Read(make([]byte, 1)))
		fmt.Fprint(c, "part")
		reset(c)
	})
	c := must(startRun(t, Grants{Ports: []uint16{s.Port()}}).dial("127.0.0.1", s.Port()))
	defer c.Close()
	fmt.Fprint(c, "?")
	if got, err := io.ReadAll(c); string(got) != "part" || !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWhatWasSentBeforeTheEndArrives(t *testing.T) {
	needWorld(t)
	data := random(10_000)
	received := make(chan []byte, 100)
	s := serve(t, remote4+":0", func(c *net.TCPConn) {
		got, _ := io.ReadAll(c) // A failure shows as missing data.
		received <- got
	})
	r := startRun(t, grant(t, s.String()))
	// Holding the only processor keeps the gateway from accepting before Close.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var fds []int
	for range cap(received) {
		fds = append(fds, must(r.inside.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)))
	}
	last := must(r.inside.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	for _, fd := range fds {
		if err := unix.Connect(fd, sockaddr(s.AddrPort)); err != nil {
			t.Fatal(err)
		}
		must(unix.Write(fd, data))
		unix.Close(fd)
	}
	if err := errors.Join(unix.Sendto(last, question("late.test", dnsmessage.TypeA), 0, resolverAddr), unix.Close(last)); err != nil {
		t.Fatal(err)
	}
	r.Close()
	r.want(t, "connect late.test | --allow-host late.test")
	for i := range fds {
		select {
		case got := <-received:
			if !bytes.Equal(got, data) {
				t.Fatalf("%d bytes arrived", len(got))
			}
		case <-time.After(5 * time.Second):
			t.Fatalf("only %d connections arrived", i)
		}
	}
}

func TestConnectionsUpToTheCap(t *testing.T) {
	needWorld(t)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || limit.Cur < 5*maxConnections {
		testenv.Skip(t, "%d descriptors are too few for both ends of every connection", limit.Cur)
	}
	s := serve(t, remote4+":0", echo)
	r := startRun(t, grant(t, s.String()))
	var open []*net.TCPConn
	for range maxConnections {
		c := must(r.dial(remote4, s.Port()))
		defer c.Close()
		open = append(open, c)
	}
	for i, c := range open {
		if !echoes(c) {
			t.Fatalf("connection %d does not work", i)
		}
	}
	r.want(t)
	if r.reaches(remote4, s.Port()) || s.accepted.Load() != maxConnections {
		t.Error("one more is let through")
	}
	r.want(t, "limit maxConnections | ")
	open[0].Close()
	eventually(t, "a closed connection frees its place", func() bool { return r.reaches(remote4, s.Port()) })
}

func TestNamesUpToTheCap(t *testing.T) {
	r := startRouted(t, routerTo(grant(t, "*.test:1"), remote4))
	for i := range maxNames + 1 {
		if !r.lookup(fmt.Sprintf("n%d.test", i)).IsValid() {
			t.Fatalf("name %d does not resolve", i)
		}
	}
	if r.lookup("extra.test").IsValid() || !r.lookup("n0.test").IsValid() {
		t.Error("the cap lets a new name in, or loses an old one")
	}
	r.want(t, "limit maxNames | ")
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatalf("not true: %s", what)
		}
	}
}

func TestNothingIsLeft(t *testing.T) {
	socket := newNamespace(t)
	// It never accepts, so the gateway is stuck writing when it is closed.
	deaf := must(net.Listen("tcp", remote4+":8080"))
	defer deaf.Close()
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	fds, goroutines := descriptors(), runtime.NumGoroutine()

	grants := grant(t, "allowed.test:8080", "stuck.test")
	grants.Publish = []uint16{7000}
	router := routerTo(grants)
	router.lookup = func(ctx context.Context, _, name string) ([]netip.Addr, error) {
		if name == "stuck.test" {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return addrs(remote4), nil
	}
	r := &run{t: t}
	r.Gateway = must(start(router, foothold(t, socket), r.add))
	stuck := must(r.dial(r.standIns["stuck.test"].String(), 80))
	c := must(r.dial("allowed.test", 8080))
	err := c.SetDeadline(time.Now().Add(200 * time.Millisecond))
	for data := make([]byte, 1<<20); err == nil; {
		_, err = c.Write(data)
	}
	brief := must(r.dial("allowed.test", 8080))
	fmt.Fprint(brief, "this leaves an idle pipe")
	brief.Close()
	if _, err := Start(grants, foothold(t, newNamespace(t)), r.add); err == nil || !strings.Contains(err.Error(), "publish port 7000") {
		t.Errorf("a port was published twice: %v", err)
	}
	began := time.Now()
	r.Close()
	if took := time.Since(began); took > 4*grace {
		t.Errorf("Close took %v", took)
	}
	c.Close()
	stuck.Close()
	if left := descriptors() - fds; left > 0 {
		t.Errorf("%d descriptors are left", left)
	}
	// One more goroutine keeps the second namespace.
	eventually(t, "no goroutine is left", func() bool { return runtime.NumGoroutine() <= goroutines+1 })
}

func FuzzAnswer(f *testing.F) {
	for _, name := range []string{"a.test", "A.TEST", "x.wild.test", "wild.test", "localhost", "a b", "1.in-addr.arpa"} {
		f.Add(question(name, dnsmessage.TypeA))
	}
	f.Add([]byte("\x00\x07\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01"))
	f.Add([]byte("\x00\x07\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x0bx.wild.test\x00\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		router := routerTo(grant(t, "a.test", "*.wild.test"))
		router.lookup = func(_ context.Context, _, name string) ([]netip.Addr, error) {
			if h, err := ParseHost(name); err != nil || h.name != name || name != "a.test" && !strings.HasSuffix(name, ".wild.test") {
				t.Errorf("%q is looked up", name)
			}
			return addrs("127.0.0.1"), nil
		}
		g := &Gateway{refusals: map[string]*queryCounts{}, router: router, lookups: make(chan struct{}, 1), relay: newRelay(func(d plan.Denial) {
			if strings.ContainsFunc(d.Target, func(c rune) bool { return c < ' ' || c > '~' }) || strings.ContainsAny(d.Hint, "*'\"$;`") {
				t.Errorf("unsafe denial %#v", d)
			}
		})}
		defer g.Close()
		var waiting sync.WaitGroup
		g.answer(packet, nil, &waiting, func(reply []byte) {
			var m dnsmessage.Message
			if err := m.Unpack(reply); err != nil || !m.Response || !bytes.Equal(reply[:2], packet[:2]) || len(reply) > 512 {
				t.Errorf("bad reply %q: %v", reply, err)
			}
		})
		waiting.Wait()
	})
}

// BenchmarkThroughput sends one stream to a server on the host's loopback, from
// the host and then from a run.
func BenchmarkThroughput(b *testing.B) {
	needWorld(b)
	const block = 128 << 10
	s := serve(b, "127.0.0.1:0", func(c *net.TCPConn) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{c}, make([]byte, block)) // The client checks what it gets.
	})
	r := startRun(b, Grants{Ports: []uint16{s.Port()}})
	send := func(dial func(context.Context, netip.AddrPort) (stream, error)) func(*testing.B) {
		return func(b *testing.B) {
			c := must(dial(b.Context(), s.AddrPort))
			defer c.Close()
			data := random(block)
			b.SetBytes(block)
			for range b.N {
				must(c.Write(data))
			}
			if err := c.CloseWrite(); err != nil {
				b.Fatal(err)
			}
			must(io.ReadAll(c))
		}
	}
	b.Run("direct", send(dialHost))
	b.Run("gateway", send(r.inside.dial))
}

// BenchmarkNoGrants is what every run pays for having refused lookups named.
func BenchmarkNoGrants(b *testing.B) {
	socket := newNamespace(b)
	for b.Loop() {
		b.StopTimer()
		inside := foothold(b, socket)
		b.StartTimer()
		must(Start(Grants{}, inside, func(plan.Denial) {})).Close()
	}
}
