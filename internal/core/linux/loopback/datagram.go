//go:build linux && (amd64 || arm64)

package loopback

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// mailbox is the part of a socket that is for datagrams. The run holds one end of
// a pair of packet sockets, which can send nowhere but to the helper's end.
type mailbox struct {
	fd int
	// far is fd, once a goroutine reads it.
	far *os.File
	// arrivals are those that the run may not have received, and readers counts its watched receives.
	arrivals []arrival
	readers  int
}

type arrival struct {
	from name
	// cost is what it added to the socket's queue, or less if that was read meanwhile.
	size, cost int
}

const (
	maxDatagram = 65507
	maxArrivals = 4096
	// TagSize is that of the client's address, which precedes each datagram to and from the gateway.
	TagSize = 18
)

// openMailbox makes s a datagram socket, and returns its near end for the caller to close.
func (n *Network) openMailbox(s *socket, flags int) (int, error) {
	if err := n.spend(); err != nil {
		return 0, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		n.descriptors--
		return 0, err
	}
	_ = unix.SetNonblock(pair[0], flags&unix.SOCK_NONBLOCK != 0) // It cannot fail on a descriptor that is held.
	s.mailbox = &mailbox{fd: pair[1]}
	n.remember(s, inodeOf(pair[0]))
	return pair[0], nil
}

// startPump passes on what is written to the socket with no address, which the filter does not see.
func (n *Network) startPump(s *socket) {
	if s.far != nil || s.gone {
		return
	}
	s.far = os.NewFile(uintptr(s.fd), "datagrams")
	n.pumps.Go(func() {
		defer s.far.Close()
		if raw, err := s.far.SyscallConn(); err == nil {
			_ = raw.Read(func(uintptr) bool { // It ends once the socket is forgotten.
				n.mu.Lock()
				defer n.mu.Unlock()
				return n.pump(s)
			})
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.forget(s)
	})
}

func (m *mailbox) stopPump() {
	if m.far == nil {
		unix.Close(m.fd)
		m.fd = -1
		return
	}
	_ = m.far.SetReadDeadline(time.Unix(1, 0)) // It fails only if the pump has ended.
}

func (m *mailbox) events() int16 {
	ready := []unix.PollFd{{Fd: int32(m.fd), Events: unix.POLLIN | unix.POLLRDHUP}}
	_, _ = unix.Poll(ready, 0) // After an interruption nothing is ready.
	return ready[0].Revents
}

func (m *mailbox) holdsMore() bool {
	size, _ := unix.IoctlGetInt(m.fd, unix.SIOCINQ) // It cannot fail on a descriptor that is held.
	return size > 0
}

// pump passes on what has been written, and reports whether the socket is gone.
// It takes no more than a socket can hold, as a run can write without end. Each
// later write wakes it again.
func (n *Network) pump(s *socket) (gone bool) {
	for turn := 0; !s.gone && turn < maxArrivals; turn++ {
		size, err := unix.Read(s.fd, n.buffer())
		mayBeEnd := err == nil && size == 0 && !s.holdsMore() // An empty datagram reads the same.
		switch {
		case errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EINTR):
		case err != nil:
			return false
		case mayBeEnd && s.events()&unix.POLLHUP != 0:
			n.forget(s)
		case mayBeEnd && s.events()&unix.POLLRDHUP != 0:
			return false
		case s.door && size >= TagSize:
			tag := n.buffer()
			to := netip.AddrPortFrom(netip.AddrFrom16([16]byte(tag)).Unmap(), binary.BigEndian.Uint16(tag[16:]))
			_ = n.send(s, name{ip: to}, tag[TagSize:size]) // Nobody waits for the outcome.
		case s.connected:
			_ = n.send(s, s.peer, n.buffer()[:size])
		}
	}
	return s.gone
}

// send delivers a datagram, or loses it as UDP may.
func (n *Network) send(s *socket, to name, data []byte) error {
	from := s.source(to)
	target := n.receiver(s, from, to)
	if target == nil {
		if err := n.noReceiver(to); !errors.Is(err, unix.ECONNREFUSED) {
			return err
		}
		return nil
	}
	pieces := [][]byte{data}
	if target.door {
		addr := from.ip.Addr().As16()
		pieces = [][]byte{binary.BigEndian.AppendUint16(addr[:], from.ip.Port()), data}
		n.startPump(target)
	}
	before := target.dropReceived()
	_, err := unix.SendmsgBuffers(target.fd, pieces, nil, nil, unix.MSG_NOSIGNAL)
	switch {
	case err != nil && target.events()&unix.POLLHUP != 0: // It is closed, and another may share its port.
		n.unbind(target)
		return n.send(s, to, data)
	case err == nil && !target.door && !target.connected:
		latest := arrival{from, len(data), max(target.queued()-before, 0)}
		target.arrivals = append(target.arrivals[max(len(target.arrivals)-maxArrivals, 0):], latest)
	}
	return nil
}

// queued returns the kernel's cost of the datagrams that the run has yet to receive.
func (m *mailbox) queued() int {
	cost, _ := unix.IoctlGetInt(m.fd, unix.SIOCOUTQ) // It cannot fail on a descriptor that is held.
	return cost
}

// dropReceived forgets the arrivals that were taken by calls that name no sender, and returns queued.
func (m *mailbox) dropReceived() int {
	queued, first := m.queued(), len(m.arrivals)
	if m.readers == 0 {
		for left := queued; left > 0 && first > 0; left -= m.arrivals[first].cost {
			first--
		}
		m.arrivals = m.arrivals[first:]
	}
	return queued
}

// connectDatagram takes any address, as that only asks for a route. What is then sent is reported.
func (n *Network) connectDatagram(s *socket, to name) error {
	if err := n.bindAnywhere(s); err != nil {
		return err
	}
	n.pump(s)
	s.peer, s.connected = to, true
	// A granted address is its own source where the C library ranks addresses, with port 0, and so comes first.
	s.unrouted = !n.isLocal(to.ip.Addr()) && (to.ip.Port() != 0 || !n.doors[to.ip.Addr()])
	n.startPump(s)
	return nil
}

// header is a msghdr, and the length that follows it in an mmsghdr.
type header struct {
	name         uint64
	nameSize, _  uint32
	vector, size uint64
	_            [3]uint64
}

const (
	nameSizeOffset, lengthOffset = 8, 56
	batchStride, maxBatch        = 64, 1024
)

// headersOf returns the addresses of a call's message headers.
func headersOf(call *sys.Call) []uint64 {
	count := uint64(1)
	if call.Nr == unix.SYS_SENDMMSG || call.Nr == unix.SYS_RECVMMSG {
		count = min(uint64(uint32(call.Args[2])), maxBatch)
	}
	headers := make([]uint64, count)
	for i := range headers {
		headers[i] = call.Args[1] + uint64(i)*batchStride
	}
	return headers
}

// sendCall performs sendto, sendmsg or sendmmsg.
func (n *Network) sendCall(th *ptrace.Thread, s *socket) (int64, error) {
	args := &th.Call.Args
	if th.Call.Nr == unix.SYS_SENDTO {
		return n.sendFrom(th, s, args[4], uint32(args[5]), [][2]uint64{{args[1], args[2]}})
	}
	headers := headersOf(&th.Call)
	for i, at := range headers {
		size, err := n.sendMessage(th, s, at)
		if th.Call.Nr == unix.SYS_SENDMSG {
			return size, err
		}
		if err == nil {
			err = th.Write(at+lengthOffset, sys.Bytes(uint32(size)))
		}
		if err != nil && i == 0 {
			return 0, err
		} else if err != nil {
			return int64(i), nil
		}
	}
	return int64(len(headers)), nil
}

func (n *Network) sendMessage(th *ptrace.Thread, s *socket, at uint64) (int64, error) {
	var h header
	if err := th.Read(at, sys.View(&h)); err != nil {
		return 0, err
	}
	if h.size > maxBatch {
		return 0, unix.EMSGSIZE
	}
	pieces := make([][2]uint64, h.size)
	if err := th.Read(h.vector, sys.Bytes(pieces...)); err != nil {
		return 0, err
	}
	return n.sendFrom(th, s, h.name, h.nameSize, pieces)
}

// sendFrom sends pieces of the thread's memory, each an address and a size.
func (n *Network) sendFrom(th *ptrace.Thread, s *socket, nameAt uint64, nameSize uint32, pieces [][2]uint64) (int64, error) {
	to := s.peer
	if nameAt != 0 && nameSize != 0 {
		a, err := decode.ReadAddressAt(th, nameAt, nameSize)
		if err == nil {
			to, err = s.destination(a)
		}
		if err == nil && to.ip.Port() == 0 {
			err = unix.EINVAL
		}
		if err != nil {
			return 0, err
		}
	} else if !s.connected {
		return 0, unix.EDESTADDRREQ
	}
	if err := n.bindAnywhere(s); err != nil {
		return 0, err
	}
	if s.connected {
		n.pump(s) // What was written before goes first.
	}
	data := n.buffer()[:0]
	for _, piece := range pieces {
		if piece[1] > uint64(maxDatagram-len(data)) {
			return 0, unix.EMSGSIZE
		}
		from := len(data)
		data = data[:from+int(piece[1])]
		if err := th.Read(piece[0], data[from:]); err != nil {
			return 0, err
		}
	}
	return int64(len(data)), n.send(s, to, data)
}
