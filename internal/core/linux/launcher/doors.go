//go:build linux && (amd64 || arm64)

package launcher

import (
	"net/netip"
	"syscall"

	"github.com/confine/confine/internal/core/linux/loopback"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/wire"
)

// doorRequest asks the helper for a socket on a run's emulated network.
type doorRequest struct {
	// Dial asks for a connection to Address, and not a listener there.
	Dial    bool
	Address string
}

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
		open := network.Listen
		if request.Dial {
			open = network.Dial
		}
		var made wire.Parcel
		at, err := netip.ParseAddrPort(request.Address)
		if err == nil {
			var fd int
			if fd, err = open(at); err == nil {
				made.FDs = []int{fd}
			}
		}
		errno := ptrace.Errno(err)
		_ = wire.Send(conn, &errno, made.FDs...) // The next read finds a closed socket.
		made.Close()
	}
}

// Listen returns a listener on the run's emulated network.
func (m *SocketMaker) Listen(at netip.AddrPort) (int, error) {
	return m.ask(doorRequest{Address: at.String()})
}

// Dial returns a connection to a port of the run's emulated network.
func (m *SocketMaker) Dial(to netip.AddrPort) (int, error) {
	return m.ask(doorRequest{Dial: true, Address: to.String()})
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
