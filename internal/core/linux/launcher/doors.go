//go:build linux && (amd64 || arm64)

package launcher

import (
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/loopback"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/wire"
)

// doorRequest asks the helper about a run's emulated network. The answer is an errno, and maybe a socket.
type doorRequest struct {
	Kind    doorRequestKind
	Address string
}

type doorRequestKind uint8

const (
	listenAt doorRequestKind = iota
	dialTo
	askOfEnd
)

// openDoors makes the sockets that a run with an emulated network sends along with Ready.
func (b *sandbox) openDoors(granted bool) error {
	network := b.broker.Network()
	resolver, err := network.Resolver()
	if err != nil {
		return err
	}
	b.gateway.FDs = append(b.gateway.FDs, resolver)
	if !granted {
		return nil
	}
	pair, err := wire.Pair()
	if err != nil {
		return err
	}
	b.gateway.FDs = append(b.gateway.FDs, pair[1])
	conn, err := wire.Open(pair[0])
	if err == nil {
		go serveDoors(conn, network)
	}
	return err
}

// serveDoors serves a SocketMaker until its socket closes.
func serveDoors(conn *wire.Conn, network *loopback.Network) {
	defer conn.Close()
	for {
		request, _, err := wire.Receive[doorRequest](conn)
		if err != nil {
			return
		}
		made, err := request.answer(network)
		errno := ptrace.Errno(err)
		_ = wire.Send(conn, &errno, made.FDs...) // The next read finds a closed socket.
		made.Close()
	}
}

func (r *doorRequest) answer(network *loopback.Network) (wire.Parcel, error) {
	open := network.Listen
	switch {
	case r.Kind == askOfEnd && network.WasReset(r.Address):
		return wire.Parcel{}, unix.ECONNABORTED
	case r.Kind == askOfEnd:
		return wire.Parcel{}, unix.EPIPE
	case r.Kind == dialTo:
		open = network.Dial
	}
	at, err := netip.ParseAddrPort(r.Address)
	if err != nil {
		return wire.Parcel{}, err
	}
	fd, err := open(at)
	if err != nil {
		return wire.Parcel{}, err
	}
	return wire.Parcel{FDs: []int{fd}}, nil
}

// WasReset reports whether the run meant to reset a connection that it has closed.
func (m *SocketMaker) WasReset(client string) bool {
	_, err := m.ask(doorRequest{askOfEnd, client})
	return errors.Is(err, unix.ECONNABORTED)
}

// Listen returns a listener on the run's emulated network.
func (m *SocketMaker) Listen(at netip.AddrPort) (int, error) {
	return m.ask(doorRequest{listenAt, at.String()})
}

// Dial returns a connection to a port of the run's emulated network.
func (m *SocketMaker) Dial(to netip.AddrPort) (int, error) {
	return m.ask(doorRequest{dialTo, to.String()})
}

func (m *SocketMaker) ask(request doorRequest) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := wire.Send(m.Conn, &request); err != nil {
		return -1, err
	}
	errno, parcel, err := wire.Receive[syscall.Errno](m.Conn)
	switch {
	case err != nil:
		return -1, err
	case len(parcel.FDs) == 0:
		return -1, *errno
	}
	return parcel.FDs[0], nil
}
