//go:build linux && (amd64 || arm64)

package launcher

import (
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A knock is a packet with an address to which the run is about to connect. The
// supervisor sends it back once it has opened a door there, or has decided not to.

const (
	// knockPatience keeps a supervisor that is stuck from stalling the tracer.
	knockPatience = 2 * time.Second
	maxKnock      = 64
)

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

// Knock gives up on any failure. No door is open then, and the connection is refused.
func (k *knocker) Knock(at netip.AddrPort) {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.socket.SetDeadline(time.Now().Add(knockPatience))
	if err == nil {
		_, err = k.socket.WriteString(at.String())
	}
	reply, n := make([]byte, maxKnock), 0
	for err == nil && string(reply[:n]) != at.String() {
		n, err = k.socket.Read(reply)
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
