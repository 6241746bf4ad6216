//go:build linux && (amd64 || arm64)

package loopback

import (
	"errors"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNetwork(t *testing.T) *Network {
	n := New(Config{Folder: t.TempDir(), Processes: func() []int { return []int{os.Getpid()} }, Bound: func(uint16) {}})
	t.Cleanup(n.Close)
	return n
}

func TestASocketThatIsShutDownIsNotClosedTwice(t *testing.T) {
	n := newNetwork(t)
	n.mu.Lock()
	defer n.mu.Unlock()
	s := &socket{family: unix.AF_INET, kind: unix.SOCK_DGRAM, local: wildcard(unix.AF_INET), copy: -1}
	near, err := n.openMailbox(s, 0)
	must(t, err)
	defer unix.Close(near)
	must(t, unix.Shutdown(near, unix.SHUT_RDWR))
	must(t, n.connectDatagram(s, name{ip: netip.AddrPortFrom(loopback(true), 4000)}))
	if !s.gone || s.far != nil {
		t.Errorf("forgotten: %t, and its closed descriptor has a new owner: %t", s.gone, s.far != nil)
	}
}

func TestAConnectThatIsMadeToBlockReturns(t *testing.T) {
	var fds [3]int
	for i := range fds {
		fd, err := newStream(unix.SOCK_STREAM, 0)
		must(t, err)
		defer unix.Close(fd)
		fds[i] = fd
	}
	file, err := bindUnnamed(fds[0], t.TempDir())
	must(t, err)
	defer file.Close()
	must(t, unix.Listen(fds[0], 0))
	must(t, connectBriefly(fds[1], file))
	done := make(chan error, 1)
	go func() { done <- connectBriefly(fds[2], file) }()
	select {
	case err := <-done:
		if !errors.Is(err, unix.EAGAIN) {
			t.Errorf("with a full backlog: %v", err)
		}
	case <-time.After(20 * time.Second):
		t.Error("it still waits for room in the backlog")
	}
}

func TestMadeUpSizesCauseNoPanic(t *testing.T) {
	page, err := unix.MmapPtr(-1, 0, nil, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t, err)
	defer func() { must(t, unix.MunmapPtr(page, 4096)) }()
	at, th := uint64(uintptr(page)), &ptrace.Thread{ID: sys.Tracee(os.Getpid())}
	must(t, th.Write(at, sys.Bytes(int32(-1))))
	for nr, args := range map[int64]sys.Args{unix.SYS_RECVFROM: {4: at + 8, 5: at}, unix.SYS_RECVMMSG: {1: at + 64, 2: 1}} {
		th.Call.Nr, th.Call.Args = nr, args
		new(socket).prepareReceive(th)
		newNetwork(t).Leave(th, 300)
	}
}

func TestOverlappingReceivesKeepTheirSenders(t *testing.T) {
	first, second := name{abstract: "@first"}, name{abstract: "@second"}
	s := &socket{mailbox: &mailbox{arrivals: []arrival{{from: first, size: 9}, {from: second, size: 3}}, readers: 1}}
	early := s.sender(3, false)
	s.readers--
	if late := s.sender(9, false); early != second || late != first {
		t.Errorf("the senders are %v and %v", early, late)
	}
}

func TestADoorOpensBesideTheRunsOwnServer(t *testing.T) {
	n := newNetwork(t)
	own, err := newStream(unix.SOCK_STREAM, 0)
	must(t, err)
	defer unix.Close(own)
	s := &socket{family: unix.AF_INET, kind: unix.SOCK_STREAM, local: wildcard(unix.AF_INET), copy: -1}
	must(t, n.listen(s, own))
	n.remember(s, inodeOf(own))
	door, err := n.Listen(s.local.withAddr(netip.MustParseAddr("192.0.2.1")).ip) // Only a key in a table.
	must(t, err)
	unix.Close(door)
	if _, err := n.Listen(s.local.withAddr(loopback(true)).ip); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("a door on the server's own address: %v", err)
	}
}
