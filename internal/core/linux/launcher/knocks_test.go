//go:build linux && (amd64 || arm64)

package launcher

import (
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAKnockWaitsForAsLongAsTheSupervisorLives(t *testing.T) {
	t.Parallel()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	helper, supervisor := &knocker{socket: os.NewFile(uintptr(pair[0]), "helper")}, os.NewFile(uintptr(pair[1]), "supervisor")
	defer helper.Close()
	var opened atomic.Bool
	go ServeKnocks(supervisor, func(netip.AddrPort) {
		if opened.Load() {
			supervisor.Close()
		} else {
			time.Sleep(2500 * time.Millisecond) // It is suspended.
			opened.Store(true)
		}
	})
	at := netip.MustParseAddrPort("203.0.113.10:443")
	helper.Knock(at)
	if !opened.Load() {
		t.Error("the connection went ahead of its door")
	}
	helper.Knock(at) // It returns with no reply.
}
