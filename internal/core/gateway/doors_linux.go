package gateway

import (
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Doors lead into an emulated network, whose TCP sockets are unix sockets. Each method returns a descriptor.
type Doors interface {
	// Listen returns a listener. The first byte of each of its connections is not the run's.
	Listen(at netip.AddrPort) (int, error)
	Dial(to netip.AddrPort) (int, error)
}

type doorListener struct{ *net.UnixListener }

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
	return doorListener{l.(*net.UnixListener)}, nil
}

func (l doorListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptUnix()
	if err != nil {
		return nil, err
	}
	return &doorStream{UnixConn: conn, kept: 1}, nil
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
	return &doorStream{UnixConn: conn.(*net.UnixConn)}, nil
}

// doorStream is a unix connection that can be reset. Its peer sees a reset only if
// it is closed with data unread, so the last byte that has arrived is left in it.
type doorStream struct {
	*net.UnixConn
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
	switch {
	case err != nil || n == 0:
		return 0, err
	case n == s.kept && !ended:
		return 0, unix.EAGAIN
	case n == s.kept:
		if errno, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 { // It cannot fail on an open socket.
			return 0, unix.Errno(errno)
		}
		return 0, nil
	}
	if n > 1 {
		if _, err := unix.Read(fd, into[:n-1]); err != nil {
			return 0, err
		}
	}
	n, s.kept = copy(into, into[s.kept:n]), 1
	return n, nil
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
