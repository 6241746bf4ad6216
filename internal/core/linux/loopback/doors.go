//go:build linux && (amd64 || arm64)

package loopback

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
)

// The gateway's sockets. Each function returns a descriptor for the caller to close.

// Resolver returns the socket that gets what the run sends to port 53 of 127.0.0.1.
func (n *Network) Resolver() (int, error) {
	const dns = 53
	n.mu.Lock()
	defer n.mu.Unlock()
	s := &socket{family: unix.AF_INET, kind: unix.SOCK_DGRAM, door: true, copy: -1}
	fd, err := n.openMailbox(s, 0)
	if err != nil {
		return 0, err
	}
	return fd, closeOnFailure(fd, n.bind(s, name{ip: netip.AddrPortFrom(loopback(true), dns)}))
}

func closeOnFailure(fd int, err error) error {
	if err != nil {
		unix.Close(fd)
	}
	return err
}

func doorAt(addr netip.Addr) *socket {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	return &socket{family: family, kind: unix.SOCK_STREAM, local: wildcard(family), door: true, copy: -1}
}

// Listen returns a listener for the run's connections to an address. The first byte
// of each is the helper's.
func (n *Network) Listen(at netip.AddrPort) (int, error) {
	fd, err := newStream(unix.SOCK_STREAM, unix.SOCK_NONBLOCK)
	if err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s := doorAt(at.Addr())
	err = n.bind(s, name{ip: at})
	if err == nil {
		err = n.listen(s, fd)
	}
	if err != nil {
		n.unbind(s)
		return 0, closeOnFailure(fd, err)
	}
	n.remember(s, inodeOf(fd))
	n.doors[at.Addr()] = true
	return fd, nil
}

// Dial returns a connection to a port of the run's.
func (n *Network) Dial(to netip.AddrPort) (int, error) {
	fd, err := newStream(unix.SOCK_STREAM, unix.SOCK_NONBLOCK)
	if err != nil {
		return 0, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	d, err := n.newDial(doorAt(to.Addr()), fd, name{ip: to})
	if err == nil {
		_, err = d.try()
	}
	return fd, closeOnFailure(fd, err)
}

// IsTCP reports whether the call's first argument is one of the network's TCP sockets.
func (n *Network) IsTCP(th *ptrace.Thread) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.find(th)
	return s != nil && s.family != unix.AF_UNIX && s.kind == unix.SOCK_STREAM
}
