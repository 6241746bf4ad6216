//go:build linux && (amd64 || arm64)

package broker

import (
	"bytes"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
)

// Knocker hears of a TCP connection out of the run's loopback, before it is made.
type Knocker interface {
	Knock(netip.AddrPort)
	Close()
}

// UseKnocker gives the broker a knocker, which it closes when the run ends.
func (b *Broker) UseKnocker(k Knocker) { b.knocker = k }

// knock decides nothing, so it does not matter that the thread can change the call afterwards.
func (b *Broker) knock(th *ptrace.Thread) {
	if b.knocker == nil || th.Call.Nr != unix.SYS_CONNECT {
		return
	}
	a, _ := decode.ReadAddress(th) // One that cannot be read is not valid.
	if to := a.Inet.Addr(); to.IsValid() && !to.IsLoopback() && !to.IsUnspecified() && b.isTCP(th) {
		b.knocker.Knock(a.Inet)
	}
}

func (b *Broker) isTCP(th *ptrace.Thread) bool {
	if b.network != nil {
		return b.network.IsTCP(th)
	}
	var protocol [32]byte
	entry := fmt.Sprintf("/proc/%d/fd/%d", th.ID, int32(th.Call.Args[0]))
	_, _ = unix.Getxattr(entry, "system.sockprotoname", protocol[:]) // What is no socket has none.
	return bytes.HasPrefix(bytes.TrimPrefix(protocol[:], []byte("MP")), []byte("TCP"))
}
