//go:build linux && (amd64 || arm64)

package loopback

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// prepareReset is for SO_LINGER. With no time, closing the socket must reset its connection.
func (n *Network) prepareReset(th *ptrace.Thread, s *socket) {
	var linger unix.Linger
	if th.Read(th.Call.Args[3], sys.View(&linger)) != nil {
		return
	}
	resets := linger.Onoff != 0 && linger.Linger == 0
	switch {
	case s.atDoor != 0:
		n.noteReset(s, resets)
	case resets && s.other != nil && !s.urgent:
		s.leaveUnread()
	}
}

func (n *Network) noteReset(s *socket, resets bool) {
	if len(n.resets) == 2*maxDescriptors { // The gateway has far fewer connections, so nearly all of these are over.
		clear(n.resets)
	}
	n.resets[s.atDoor.address().Name] = resets
}

// noteEarlyReset is for a client of the gateway's, which may have set SO_LINGER before it connects.
func (n *Network) noteEarlyReset(s *socket, fd int) {
	if linger, err := unix.GetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER); err == nil && linger.Onoff != 0 && linger.Linger == 0 {
		n.noteReset(s, true)
	}
}

// WasReset tells the gateway whether the run meant to reset a connection that it has closed.
func (n *Network) WasReset(client string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer delete(n.resets, client)
	return n.resets[client]
}

// leaveUnread gives the socket an urgent byte, which a read would skip: a unix connection
// is reset only if it is closed with data unread. That takes its far end, which some hosts
// do not lend. The peer then sees a plain end.
func (s *socket) leaveUnread() {
	near, err := s.borrow()
	if err != nil {
		return
	}
	defer unix.Close(near)
	far, err := s.other.borrow()
	if err != nil {
		return
	}
	defer unix.Close(far)
	if inline, err := unix.GetsockoptInt(near, unix.SOL_SOCKET, unix.SO_OOBINLINE); err != nil || inline != 0 {
		return
	}
	// A second byte would turn the first into data. If the socket is full, data is unread already.
	s.urgent = true
	_, _ = unix.SendmsgN(far, []byte{0}, nil, nil, unix.MSG_OOB|unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}
