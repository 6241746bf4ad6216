//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// sink stands in for every outside address to which a UDP socket is connected, in a
// network namespace. To connect is only to ask for a route, and the filter does not
// see a write. So the socket is connected here, and what arrives is reported.
type sink struct {
	fd int
	// file is a copy of fd, once a goroutine reads that.
	file    *os.File
	reading sync.WaitGroup

	mu sync.Mutex
	// meant holds the address that each socket asked for, by its own.
	meant map[netip.AddrPort]destination
}

// destination is where a socket was to lead, and who hears if it is used.
type destination struct {
	at       netip.AddrPort
	reporter Reporter
}

// UseSink lends the broker the socket at plan.SinkPort of the run's network namespace.
func (b *Broker) UseSink(fd int) {
	b.sink = &sink{fd: fd}
}

// connectDatagram performs the call if it connects a UDP socket to an outside address.
func (b *Broker) connectDatagram(th *ptrace.Thread) (ptrace.Decision, bool) {
	if b.sink == nil || th.Call.Nr != unix.SYS_CONNECT {
		return ptrace.Decision{}, false
	}
	a, _ := decode.ReadAddress(th) // One that cannot be read is not valid.
	if to := a.Inet.Addr(); !to.IsValid() || to.IsLoopback() || to.IsUnspecified() {
		return ptrace.Decision{}, false
	}
	socket, err := ptrace.Borrow(th.ID, int(int32(th.Call.Args[0])))
	if err != nil {
		return ptrace.Decision{}, false
	}
	defer unix.Close(socket)
	family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN) // What is no socket has neither.
	protocol, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	if protocol != unix.IPPROTO_UDP || family != unix.AF_INET && family != unix.AF_INET6 {
		return ptrace.Decision{}, false
	}
	// The kernel checks the address. A granted one keeps its own route where the C library ranks addresses, with port 0.
	err = sys.Connect(socket, a.Raw)
	if errors.Is(err, unix.ENETUNREACH) || err == nil && a.Inet.Port() != 0 && a.Inet.Addr() != plan.OwnAddress() {
		err = b.sink.divert(socket, destination{a.Inet, b.reporter.Of(th.ID)})
	}
	return ptrace.Answer(err), true
}

func (s *sink) divert(socket int, to destination) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.start(); err != nil {
		return err
	}
	s.drain() // The port may have been another socket's.
	var here unix.Sockaddr = &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: plan.SinkPort}
	if to.at.Addr().Is6() {
		here = &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: plan.SinkPort}
	}
	if unix.Connect(socket, here) != nil {
		return unix.ENETUNREACH
	}
	from, err := unix.Getsockname(socket)
	s.meant[senderOf(from)] = to
	return err
}

// senderOf keeps only an address's family and port, which bounds what is remembered.
func senderOf(address unix.Sockaddr) netip.AddrPort {
	from := decode.Inet(address)
	if from.Addr().Is4() {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), from.Port())
	}
	return netip.AddrPortFrom(netip.IPv6Unspecified(), from.Port())
}

func (s *sink) start() error {
	if s.file != nil {
		return nil
	}
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.fd, s.file, s.meant = fd, os.NewFile(uintptr(fd), "sink"), map[netip.AddrPort]destination{}
	raw, _ := s.file.SyscallConn() // It fails only for a nil file.
	s.reading.Go(func() {
		_ = raw.Read(func(uintptr) bool { // Only release ends it.
			s.mu.Lock()
			defer s.mu.Unlock()
			s.drain()
			return false
		})
	})
	return nil
}

// drain takes no more than the socket can hold, as a run can send without end. Each later datagram wakes it again.
func (s *sink) drain() {
	const most = 4096
	for range most {
		_, from, err := unix.Recvfrom(s.fd, nil, 0)
		if err != nil {
			return
		}
		if to, known := s.meant[senderOf(from)]; known {
			to.reporter.Unreachable(to.at)
		}
	}
}

func (s *sink) release() {
	if s == nil || s.file == nil {
		return
	}
	_ = s.file.SetReadDeadline(time.Unix(1, 0)) // It fails only on a closed file.
	s.reading.Wait()
	s.drain()
	s.file.Close()
	s.file = nil
}
