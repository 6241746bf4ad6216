//go:build linux && (amd64 || arm64)

package loopback

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
)

// port is what sockets compete for.
type port struct {
	kind     int
	number   uint16
	abstract string
}

const (
	firstUnprivileged             = 1024
	firstEphemeral, lastEphemeral = 32768, 60999
)

func (s *socket) portOf(a name) port { return port{s.kind, a.ip.Port(), a.abstract} }

// covers reports whether a socket that is bound to own gets what is sent to addr.
func (s *socket) covers(own, addr netip.Addr) bool {
	return own == addr || own.IsUnspecified() && (own.Is4() == addr.Is4() || own.Is6() && !s.has(only6))
}

// conflicts reports whether other, if it is open, keeps s from having a name.
func (s *socket) conflicts(at name, other *socket) bool {
	mine, theirs := at.ip.Addr(), other.local.ip.Addr()
	switch {
	case other == s:
		return false
	case at.abstract != "":
		return true
	case other.door && !theirs.IsLoopback(), s.door && !mine.IsLoopback() && theirs.IsUnspecified():
		return false
	case !s.covers(mine, theirs) && !other.covers(theirs, mine):
		return false
	case s.has(reusePort) && other.has(reusePort):
		return false
	default:
		return !s.has(reuseAddress) || !other.has(reuseAddress) || other.listener != nil
	}
}

func (n *Network) isTaken(s *socket, at name) bool {
	open := n.survey()
	for _, other := range slices.Clone(n.ports[s.portOf(at)]) {
		if !s.conflicts(at, other) {
			continue
		}
		if n.isOpen(other, open) {
			return true
		}
		if other.mailbox != nil {
			n.pump(other)
		}
		n.forget(other)
	}
	return false
}

// freePort returns the next port that no socket is bound to.
func (n *Network) freePort(s *socket) (uint16, error) {
	const count = lastEphemeral - firstEphemeral + 1
	if n.lastPort == 0 {
		n.lastPort = firstEphemeral + uint16(rand.N(count))
	}
	for range count {
		n.lastPort = firstEphemeral + (n.lastPort-firstEphemeral+1)%count
		if len(n.ports[port{kind: s.kind, number: n.lastPort}]) == 0 {
			return n.lastPort, nil
		}
	}
	return 0, unix.EADDRINUSE
}

// bind gives s a name. Port zero is any port.
func (n *Network) bind(s *socket, at name) error {
	addr, number := at.ip.Addr(), at.ip.Port()
	switch {
	case s.bound || s.connected:
		return unix.EINVAL
	case at.abstract != "", s.door:
	case addr.Is4() && s.has(only6):
		return unix.EINVAL
	case !n.isLocal(addr):
		return unix.EADDRNOTAVAIL
	case number == 0:
		free, err := n.freePort(s)
		if err != nil {
			return err
		}
		at.ip = netip.AddrPortFrom(addr, free)
	case number < firstUnprivileged:
		n.config.Privileged(at.ip)
		return unix.EACCES
	}
	if n.isTaken(s, at) {
		return unix.EADDRINUSE
	}
	if s.kind == unix.SOCK_STREAM && at.abstract == "" && !s.door {
		n.config.Bound(at.ip.Port())
	}
	s.local, s.bound = at, true
	n.ports[s.portOf(at)] = append(n.ports[s.portOf(at)], s)
	return nil
}

func (n *Network) bindAnywhere(s *socket) error {
	switch {
	case s.bound:
		return nil
	case s.family == unix.AF_UNIX:
		return unix.EINVAL
	default:
		return n.bind(s, wildcard(s.family))
	}
}

func (n *Network) unbind(s *socket) {
	if !s.bound {
		return
	}
	key := s.portOf(s.local)
	s.bound, n.ports[key] = false, slices.DeleteFunc(n.ports[key], func(other *socket) bool { return other == s })
	if len(n.ports[key]) == 0 {
		delete(n.ports, key)
	}
}

// destination returns where an address leads.
func (s *socket) destination(a decode.Address) (name, error) {
	to, err := s.nameFor(a)
	switch addr := to.ip.Addr(); {
	case err != nil:
		return name{}, err
	case addr.Is4() && s.has(only6):
		return name{}, unix.ENETUNREACH
	case addr.IsUnspecified():
		return to.withAddr(loopback(addr.Is4())), nil
	default:
		return to, nil
	}
}

// source returns the name that s has for a destination.
func (s *socket) source(to name) name {
	switch addr := to.ip.Addr(); {
	case !s.local.ip.Addr().IsUnspecified():
		return s.local
	case addr.IsLoopback(), s.unrouted:
		return s.local.withAddr(loopback(addr.Is4()))
	default:
		return s.local.withAddr(addr)
	}
}

// receiver returns the socket that gets what s sends to a name, or nil. As in the
// kernel, the closest match wins, and those that share a port share its clients.
func (n *Network) receiver(s *socket, from, to name) *socket {
	var best []*socket
	bestScore, addr := 0, to.ip.Addr()
	for _, other := range n.ports[s.portOf(to)] {
		own, score := other.local.ip.Addr(), 1
		switch {
		case other.listener == nil && other.mailbox == nil, other.connected && other.peer != from:
			continue
		case own == addr:
			score += 2
		case !other.covers(own, addr) || !n.isLocal(addr):
			continue
		case own.Is4():
			score++
		}
		if other.connected {
			score += 4
		}
		if score > bestScore {
			best, bestScore = best[:0], score
		}
		if score == bestScore {
			best = append(best, other)
		}
	}
	if len(best) == 0 {
		return nil
	}
	return best[int(from.ip.Port())%len(best)]
}

// noReceiver reports a destination that is not on the loopback, and returns what the kernel would.
func (n *Network) noReceiver(to name) error {
	addr := to.ip.Addr()
	if to.abstract != "" || addr.IsLoopback() {
		return unix.ECONNREFUSED
	}
	n.config.Unreachable(to.ip)
	if n.isLocal(addr) || n.doors[addr] {
		return unix.ECONNREFUSED
	}
	return unix.ENETUNREACH
}
