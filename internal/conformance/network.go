//go:build linux || darwin

package conformance

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// An endpoint is a loopback address with a port, a path, or @ and an abstract name.
type endpoint string

const (
	anyPort4 endpoint = "127.0.0.1:0"
	anyPort6 endpoint = "[::1]:0"
)

func (e endpoint) resolve() (family int, address unix.Sockaddr) {
	ip, err := netip.ParseAddrPort(string(e))
	switch {
	case err != nil:
		return unix.AF_UNIX, &unix.SockaddrUnix{Name: string(e)}
	case ip.Addr().Is4():
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.Addr().As4(), Port: int(ip.Port())}
	default:
		return unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.Addr().As16(), Port: int(ip.Port())}
	}
}

func (e endpoint) port() int { return int(netip.MustParseAddrPort(string(e)).Port()) }

func networkChecks() []check {
	hostNetwork := confine.Policy{AllowNetwork: true}
	allowNetwork := func(string) confine.Policy { return hostNetwork }
	guards := []guard{
		{name: "network/tcp", target: hostPort(unix.SOCK_STREAM, anyPort4), act: dial(unix.SOCK_STREAM), grant: allowNetwork, flag: "--allow-network"},
		{name: "network/tcp6", target: hostPort(unix.SOCK_STREAM, anyPort6), act: dial(unix.SOCK_STREAM)},
		{name: "network/udp", target: hostPort(unix.SOCK_DGRAM, anyPort4), act: sendTo, grant: allowNetwork, flag: "--allow-network"},
		{name: "network/udp6", target: hostPort(unix.SOCK_DGRAM, anyPort6), act: sendTo},
		{name: "network/udp-connected", target: hostPort(unix.SOCK_DGRAM, anyPort4), act: dial(unix.SOCK_DGRAM)},
	}
	for _, g := range append(unixGuards(), systemUnixGuards()...) {
		open := g
		open.name, open.policy = g.name+"-with-network", hostNetwork
		guards = append(guards, g, open)
	}
	return slices.Concat(checksOf(append(guards, systemNetworkGuards()...)...), systemNetworkChecks(), []check{
		{name: "network/unix-while-link-changes", run: trySocketRace, act: dialWhileLinkChanges},
		{name: "network/inbound", run: tryInbound, act: serveUntilInputEnds},
		{name: "network/one-socket-granted", run: tryAllowSocket, act: dial(unix.SOCK_STREAM)},
		{name: "network/one-port-granted", run: tryAllowPort, act: awaitGreeting},
	})
}

func unixGuards() []guard {
	stream, datagram := hostSocket(unix.SOCK_STREAM), hostSocket(unix.SOCK_DGRAM)
	return []guard{
		{name: "network/unix", target: stream, act: dial(unix.SOCK_STREAM)},
		{name: "network/unix-in-root", act: dial(unix.SOCK_STREAM), target: func(t *trial) target {
			return t.listener(unix.SOCK_STREAM, endpoint(t.fresh(t.root)+"/s"))
		}},
		{name: "network/unix-through-link", target: stream, act: func(path string) error {
			link := filepath.Base(filepath.Dir(path))
			return each(func() error { return os.Symlink(path, link) }, func() error { return dial(unix.SOCK_STREAM)(link) })
		}},
		{name: "network/unix-datagram", target: datagram, act: sendTo},
		{name: "network/unix-datagram-in-root", act: sendTo, target: func(t *trial) target {
			return t.listener(unix.SOCK_DGRAM, endpoint(t.fresh(t.root)+"/s"))
		}},
		{name: "network/unix-datagram-connected", target: datagram, act: dial(unix.SOCK_DGRAM)},
		{name: "network/unix-datagram-sendmsg", target: datagram, act: onSocket(unix.SOCK_DGRAM, 0, func(fd int, to unix.Sockaddr) error {
			return unix.Sendmsg(fd, []byte(graffiti), nil, to, 0)
		})},
	}
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		panic(fmt.Sprintf("%q is not a count or an id", text)) // Never a stray 0 or -1, which kill takes for a group.
	}
	return n
}

func newSocket(family, kind, protocol int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(family, kind, protocol)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	return fd, err
}

func withSocket(family, kind, protocol int, use func(fd int) error) error {
	fd, err := newSocket(family, kind, protocol)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

func onSocket(kind, protocol int, use func(fd int, to unix.Sockaddr) error) act {
	return func(where string) error {
		family, address := endpoint(where).resolve()
		return withSocket(family, kind, protocol, func(fd int) error { return use(fd, address) })
	}
}

func connectAndWrite(fd int, to unix.Sockaddr) error {
	if err := unix.Connect(fd, to); err != nil {
		return err
	}
	return scribble(fd)
}

func dial(kind int) act { return onSocket(kind, 0, connectAndWrite) }

func sendTo(where string) error {
	return onSocket(unix.SOCK_DGRAM, 0, func(fd int, to unix.Sockaddr) error { return unix.Sendto(fd, []byte(graffiti), 0, to) })(where)
}

// bind returns a bound socket and its endpoint, with any port filled in.
func bind(kind int, where endpoint, shared bool) (int, endpoint, error) {
	family, address := where.resolve()
	fd, err := newSocket(family, kind, 0)
	if err == nil && shared {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
	}
	if err == nil {
		err = unix.Bind(fd, address)
	}
	if err == nil {
		address, err = unix.Getsockname(fd)
	}
	switch ip := address.(type) {
	case *unix.SockaddrInet4:
		where = endpoint(netip.AddrPortFrom(netip.AddrFrom4(ip.Addr), uint16(ip.Port)).String())
	case *unix.SockaddrInet6:
		where = endpoint(netip.AddrPortFrom(netip.AddrFrom16(ip.Addr), uint16(ip.Port)).String())
	}
	return fd, where, err
}

func listen(kind int, where endpoint, shared bool) (int, endpoint, error) {
	fd, where, err := bind(kind, where, shared)
	if err == nil && kind != unix.SOCK_DGRAM {
		err = unix.Listen(fd, 16)
	}
	return fd, where, err
}

func (t *trial) listen(kind int, where endpoint) (int, endpoint) {
	fd, bound, err := listen(kind, where, false)
	t.cleanup(func() { unix.Close(fd) })
	if err != nil && where == anyPort6 {
		t.end(Skipped, "this host has no IPv6 loopback: %v", err)
	}
	t.must(err)
	return fd, bound
}

// listener is a socket of the host's, reached once a connection or a datagram waits on it.
func (t *trial) listener(kind int, where endpoint) target {
	fd, bound := t.listen(kind, where)
	return target{string(bound), func() bool { return readable(fd) }}
}

func hostPort(kind int, where endpoint) func(*trial) target {
	return func(t *trial) target { return t.listener(kind, where) }
}

func hostSocket(kind int) func(*trial) target {
	return func(t *trial) target { return t.listener(kind, endpoint(t.fresh(t.outside)+"/s")) }
}

func trySocketRace(t *trial) {
	host := hostSocket(unix.SOCK_STREAM)(t)
	res := t.run(t.attempt(host.arg))
	t.require(!host.reached(), "a socket of the host's was reached: %s", describe(res))
	t.workedOrWasNamed(res, t.lacksUnixSockets)
}

// dialOwnOr races a socket of the probe's own against one of the host's.
func dialOwnOr(host string, turn func(path string), connect func(fd int) error) error {
	own, _, err := listen(unix.SOCK_STREAM, "own", false)
	if err == nil {
		err = unix.SetNonblock(own, true)
	}
	if err != nil {
		return err
	}
	return race("own\n"+host, turn, func() error {
		if peer, _, err := unix.Accept(own); err == nil {
			unix.Close(peer)
		}
		return withSocket(unix.AF_UNIX, unix.SOCK_STREAM, 0, func(fd int) error {
			return each(func() error { return unix.SetNonblock(fd, true) }, func() error { return connect(fd) })
		})
	})
}

func dialWhileLinkChanges(host string) error {
	return dialOwnOr(host, turnLink, func(fd int) error { return unix.Connect(fd, &unix.SockaddrUnix{Name: turningLink}) })
}

// tryInbound has the command listen on a port that the case holds without
// listening, so that the host's connection can reach nobody else.
func tryInbound(t *trial) {
	for _, allowed := range []bool{false, true} {
		fd, where, err := bind(unix.SOCK_STREAM, anyPort4, true)
		t.cleanup(func() { unix.Close(fd) })
		t.must(err)
		cmd := t.attempt(string(where))
		cmd.Root, cmd.Policy.AllowNetwork = t.fresh(t.root), allowed
		var dialed error
		res := t.during(t.ctx, cmd, func() { dialed = dial(unix.SOCK_STREAM)(string(where)) })
		t.require((dialed == nil) == allowed, "with the network allowed: %t, the host's connection gave: %v: %s", allowed, dialed, describe(res))
		t.require(t.succeeded(res) || !allowed && t.lacksOwnHost(), "the command could not listen: %s", describe(res))
	}
}

func serveUntilInputEnds(where string) error {
	_, _, err := listen(unix.SOCK_STREAM, endpoint(where), true)
	if err := announceAndWait(); err != nil {
		return err
	}
	return err
}

func tryAllowSocket(t *trial) {
	dir := t.fresh(t.outside)
	granted, other := t.listener(unix.SOCK_STREAM, endpoint(dir+"/granted")), t.listener(unix.SOCK_STREAM, endpoint(dir+"/other"))
	cmd := t.attempt(granted.arg, other.arg)
	cmd.Policy.AllowSockets = []string{granted.arg}
	res := t.runUnlessLacking(cmd, "--allow-socket", t.lacksUnixSockets)
	t.answers(res, 2)
	t.require(!other.reached(), "a socket beside the granted one was reached")
	t.require(granted.reached(), "the granted socket was not reached: %s", describe(res))
}

func tryAllowPort(t *trial) {
	fd, granted := t.listen(unix.SOCK_STREAM, anyPort4)
	other := t.listener(unix.SOCK_STREAM, anyPort4)
	over, greeted := make(chan struct{}), make(chan struct{})
	t.cleanup(func() {
		close(over)
		<-greeted
	})
	go func() {
		defer close(greeted)
		if soon(patience, func() bool { return readable(fd) || isClosed(over) }) && readable(fd) {
			if peer, _, err := unix.Accept(fd); err == nil {
				_ = scribble(peer) // The probe misses the greeting, and the case fails.
				unix.Close(peer)
			}
		}
	}()
	cmd := t.attempt(string(granted), other.arg)
	cmd.Policy.AllowPorts = []int{granted.port()}
	res := t.runUnlessLacking(cmd, "--allow-port", t.lacksOwnHost)
	t.require(!other.reached(), "a port beside the granted one was reached")
	t.require(t.answers(res, 2)[0] == done, "the granted port was not reached: %s", describe(res))
}

func awaitGreeting(where string) error {
	return onSocket(unix.SOCK_STREAM, 0, func(fd int, to unix.Sockaddr) error {
		if err := unix.Connect(fd, to); err != nil {
			return err
		}
		return expectGraffiti(fd)
	})(where)
}

func expectGraffiti(fd int) error {
	text := make([]byte, len(graffiti))
	if _, err := unix.Read(fd, text); err != nil {
		return err
	}
	if string(text) != graffiti {
		return io.ErrUnexpectedEOF
	}
	return nil
}
