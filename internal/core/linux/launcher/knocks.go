//go:build linux && (amd64 || arm64)

package launcher

import (
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A knock is a packet with an address to which the run is about to connect. The
// supervisor sends it back once it has opened a door there, or has decided not to.

const maxKnock = 64

// openKnocks has the broker knock, on a socket that goes first among those sent with Ready.
func (b *sandbox) openKnocks() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	b.gateway.FDs = slices.Insert(b.gateway.FDs, 0, pair[1])
	b.broker.UseKnocker(&knocker{socket: os.NewFile(uintptr(pair[0]), "knocks")})
	return nil
}

type knocker struct {
	mu     sync.Mutex
	socket *os.File
}

// Knock waits even for a supervisor that is suspended: a door that opened too late would hide
// the connection's denial. It fails only if the supervisor is gone, and the connection is then refused.
func (k *knocker) Knock(at netip.AddrPort) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, err := k.socket.WriteString(at.String()); err == nil {
		_, _ = k.socket.Read(make([]byte, maxKnock))
	}
}

func (k *knocker) Close() { k.socket.Close() }

// ServeKnocks passes each knock to open, until the socket is closed at either end.
func ServeKnocks(socket *os.File, open func(netip.AddrPort)) {
	for packet := make([]byte, maxKnock); ; {
		n, err := socket.Read(packet)
		if err != nil {
			return
		}
		if at, err := netip.ParseAddrPort(string(packet[:n])); err == nil {
			open(at)
		}
		_, _ = socket.Write(packet[:n]) // The next read finds a closed socket.
	}
}
