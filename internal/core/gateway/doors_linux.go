package gateway

import (
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Doors lead into an emulated network, whose TCP sockets are unix sockets.
type Doors interface {
	// Listen returns a listener's descriptor. The first byte of each of its connections is not the run's.
	Listen(at netip.AddrPort) (int, error)
	Dial(to netip.AddrPort) (int, error)
	// WasReset reports whether the run meant to reset a connection that it has closed. It takes the client's unix name.
	WasReset(client string) bool
}

type doorListener struct {
	*net.UnixListener
	doors Doors
}

func listenAtDoor(doors Doors, at netip.AddrPort) (listener, error) {
	fd, err := doors.Listen(at)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	l, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return doorListener{l.(*net.UnixListener), doors}, nil
}

func (l doorListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptUnix()
	if err != nil {
		return nil, err
	}
	return &doorStream{UnixConn: conn, doors: l.doors, client: conn.RemoteAddr().String(), kept: 1}, nil
}

func dialDoor(doors Doors, to netip.AddrPort) (stream, error) {
	fd, err := doors.Dial(to)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return &doorStream{UnixConn: conn.(*net.UnixConn), doors: doors, client: conn.LocalAddr().String()}, nil
}

// doorStream is a unix connection that can be reset. Its peer sees a reset only if
// it is closed with data unread, so the last byte that has arrived is left in it.
type doorStream struct {
	*net.UnixConn
	doors  Doors
	client string

	mu sync.Mutex
	// kept is 1 if the first byte that is in it, or will be, is only kept for that.
	kept   int
	resets bool
}

// read takes what fd has to give, without waiting.
func (s *doorStream) read(fd int, into []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := poll(fd, unix.POLLRDHUP, 0) // Before the look, so that nothing can follow what that sees.
	n, _, err := unix.Recvfrom(fd, into, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if n == 1 && s.kept == 1 && holdsMore(fd) { // A look stops at urgent data, unless that comes first.
		_, _ = unix.Read(fd, into[:1]) // It has just been seen.
		s.kept = 0
		n, _, err = unix.Recvfrom(fd, into, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	}
	switch {
	case err != nil:
		return 0, err
	case n == 0, n == s.kept && ended:
		return 0, s.ending(fd)
	case n == s.kept:
		return 0, unix.EAGAIN
	}
	if n > 1 {
		if _, err := unix.Read(fd, into[:n-1]); err != nil {
			return 0, err
		}
	}
	n, s.kept = copy(into, into[s.kept:n]), 1
	return n, nil
}

// ending returns the error with which the run's data ends, or nil for a plain end.
func (s *doorStream) ending(fd int) error {
	errno, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR) // It cannot fail on an open socket.
	if errno != 0 || poll(fd, unix.POLLHUP, 0) && s.doors.WasReset(s.client) {
		return unix.ECONNRESET
	}
	return nil
}

func holdsMore(fd int) bool {
	queued, _ := unix.IoctlGetInt(fd, unix.SIOCINQ) // It cannot fail on a connected socket.
	return queued > 1
}

func (s *doorStream) SetLinger(seconds int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resets = seconds == 0
	return nil
}

func (s *doorStream) Close() error {
	const firstByte = 100 // milliseconds: the helper sends it just after it has connected
	s.mu.Lock()
	ask(s.UnixConn, func(fd int) bool {
		if s.kept == 1 && poll(fd, unix.POLLIN, firstByte) && !s.resets {
			_, _ = unix.Read(fd, make([]byte, 1)) // If it fails, the run has closed already.
		}
		return true
	})
	s.kept = 0
	s.mu.Unlock()
	return s.UnixConn.Close()
}
