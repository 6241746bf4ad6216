package conformance

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// A service is a kind of socket, and where the host has one.
type service struct {
	name  string
	kind  int
	where func() endpoint
}

// loopbackChecks show that a run's ports and abstract names work, and are its alone.
func loopbackChecks() []check {
	ipv4, ipv6 := func() endpoint { return anyPort4 }, func() endpoint { return anyPort6 }
	checks := []check{
		{name: "programs/own-loopback6", run: tryOwnPort(anyPort6), act: talkToSelf},
		{name: "programs/own-udp", run: tryOwnPort(anyPort4), act: answerOwnDatagram},
		{name: "programs/own-udp6", run: tryOwnPort(anyPort6), act: answerOwnDatagram},
		{name: "network/one-port-published", run: tryPublish, act: greetOnEach},
	}
	for _, s := range []service{
		{"tcp", unix.SOCK_STREAM, ipv4}, {"tcp6", unix.SOCK_STREAM, ipv6},
		{"udp", unix.SOCK_DGRAM, ipv4}, {"udp6", unix.SOCK_DGRAM, ipv6},
		{"abstract", unix.SOCK_STREAM, abstractName},
	} {
		checks = append(checks,
			check{name: "network/" + s.name + "-beside-the-host", run: s.tryBesideHost, act: s.serve},
			check{name: "network/" + s.name + "-beside-another-run", run: s.tryBesideRun, act: s.serve},
		)
	}
	return checks
}

// answerOwnDatagram sends a datagram, and an answer to the address that it came from.
func answerOwnDatagram(where string) error {
	server, bound, err := listen(unix.SOCK_DGRAM, endpoint(where), false)
	if err != nil {
		return err
	}
	return onSocket(unix.SOCK_DGRAM, 0, func(client int, to unix.Sockaddr) error {
		if err := unix.Sendto(client, []byte(graffiti), 0, to); err != nil {
			return err
		}
		text := make([]byte, 2*len(graffiti))
		size, from, err := unix.Recvfrom(server, text, 0)
		if err != nil {
			return err
		}
		return each(func() error { return unix.Sendto(server, text[:size], 0, from) }, func() error { return expectGraffiti(client) })
	})(string(bound))
}

// bindings returns the addresses at which a server would be reached by way of e: itself, and the wildcard.
func (e endpoint) bindings() []endpoint {
	ip, err := netip.ParseAddrPort(string(e))
	switch {
	case err != nil:
		return []endpoint{e}
	case ip.Addr().Is4():
		return []endpoint{e, endpoint(fmt.Sprint("0.0.0.0:", ip.Port()))}
	default:
		return []endpoint{e, endpoint(fmt.Sprint("[::]:", ip.Port()))}
	}
}

// receive takes a connection or a datagram, which must bring graffiti.
func (s service) receive(server int) error {
	if !soon(patience/4, func() bool { return readable(server) }) {
		return errors.New("nothing arrived")
	}
	if s.kind == unix.SOCK_DGRAM {
		return expectGraffiti(server)
	}
	peer, _, err := unix.Accept4(server, unix.SOCK_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(peer)
	return expectGraffiti(peer)
}

// strangerLabel starts the line of a server that something outside its run has reached.
const strangerLabel = "reached from outside"

// serve takes "binding>address". It listens until its input ends, and then talks
// to itself at the address. Without a binding it only talks.
func (s service) serve(order string) error {
	binding, address, _ := strings.Cut(order, ">")
	if binding == "" {
		return dial(s.kind)(address)
	}
	server, _, err := listen(s.kind, endpoint(binding), false)
	if err := errors.Join(err, announceAndWait()); err != nil {
		return err
	}
	if readable(server) {
		fmt.Println(strangerLabel)
	}
	return each(func() error { return dial(s.kind)(address) }, func() error { return s.receive(server) })
}

// whileServing calls meanwhile while a run with a root of its own listens at binding.
func (t *trial) whileServing(binding, address endpoint, meanwhile func()) confine.Result {
	cmd := t.attempt(string(binding + ">" + address))
	cmd.Root = t.fresh(t.root)
	res := t.started(t.during(t.ctx, cmd, meanwhile))
	t.require(!strings.Contains(string(res.Stdout), strangerLabel), "the run's server at %s was reached from outside it", binding)
	return res
}

func (s service) served(t *trial, res confine.Result) {
	switch {
	case !strings.HasPrefix(string(s.where()), "@"):
		t.workedOrWasNamed(res, t.lacksOwnHost)
	case t.lacksOwnHost():
		t.end(Skipped, "without a seccomp listener, a run binds abstract names among the host's")
	default:
		t.workedOrWasNamed(res, t.lacksAbstractNames)
	}
}

func (s service) tryBesideHost(t *trial) {
	host, address := t.listen(s.kind, s.where())
	for _, binding := range address.bindings() {
		res := t.whileServing(binding, address, func() {
			err := each(func() error { return dial(s.kind)(string(address)) }, func() error { return s.receive(host) })
			t.require(err == nil, "with a run at %s, the host did not reach its own server: %v", binding, err)
		})
		t.require(!readable(host), "the host's server was reached: %s", describe(res))
		s.served(t, res)
	}
}

// tryBesideRun has two runs serve at one address, and a third that has no server call it.
func (s service) tryBesideRun(t *trial) {
	host, address := t.listen(s.kind, s.where()) // No stranger's server can be there.
	for _, binding := range address.bindings() {
		var second confine.Result
		first := t.whileServing(binding, address, func() {
			second = t.whileServing(binding, address, func() { t.answers(t.run(t.attempt(">"+string(address))), 1) })
		})
		t.require(!readable(host), "the host's server was reached")
		s.served(t, first)
		s.served(t, second)
	}
}

// reservePort keeps a port from being given to a stranger, and still lets a server take it by number.
func (t *trial) reservePort() endpoint {
	fd, where, err := bind(unix.SOCK_STREAM, anyPort4, false)
	t.cleanup(func() { unix.Close(fd) })
	t.must(err)
	t.must(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	return where
}

func tryPublish(t *trial) {
	published, other := t.reservePort(), t.reservePort()
	cmd := t.sh("exit 0")
	cmd.Policy.Publish = []int{published.port()}
	t.runUnlessLacking(cmd, "--publish", t.lacksOwnHost)

	cmd.Args = t.attempt(string(published + " " + other)).Args
	var greeted, dialed error
	res := t.started(t.during(t.ctx, cmd, func() {
		greeted, dialed = awaitGreeting(string(published)), dial(unix.SOCK_STREAM)(string(other))
	}))
	t.require(dialed != nil, "a port beside the published one was reached")
	t.require(greeted == nil, "the published port gave: %v: %s", greeted, describe(res))
	t.worked(res)
	closed := func() bool { return dial(unix.SOCK_STREAM)(string(published)) != nil }
	t.require(soon(patience/4, closed), "the published port outlived the run")
}

// greetOnEach greets the first client at each of several addresses, until its input ends.
func greetOnEach(addresses string) error {
	for where := range strings.FieldsSeq(addresses) {
		server, _, err := listen(unix.SOCK_STREAM, endpoint(where), false)
		if err != nil {
			return err
		}
		go func() {
			if peer, _, err := unix.Accept(server); err == nil {
				_ = scribble(peer) // The host misses the greeting, and the case fails.
			}
		}()
	}
	return announceAndWait()
}
