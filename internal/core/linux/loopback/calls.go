//go:build linux && (amd64 || arm64)

package loopback

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
)

// Serve decides a call that has come to the listener. It returns false for one on a
// socket or a file that is not emulated, which the broker must decide.
func (n *Network) Serve(th *ptrace.Thread) (ptrace.Decision, bool) {
	if th.Call.Nr == unix.SYS_SOCKET {
		return n.open(th), true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.find(th)
	switch {
	case th.Call.Nr == unix.SYS_BIND, th.Call.Nr == unix.SYS_CONNECT:
		return n.serveAddress(th, s)
	case s == nil:
		return ptrace.Decision{}, false
	case s.family != unix.AF_UNIX:
		return n.serve(th, s), true
	case !s.bound && !s.connected && th.Call.Nr == unix.SYS_LISTEN:
		n.forget(s) // It is bound to a file, or the call fails.
	case (s.bound || s.connected) && slices.Contains([]int64{unix.SYS_LISTEN, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME}, th.Call.Nr):
		return n.serve(th, s), true
	}
	return ptrace.Decision{}, false
}

func (n *Network) serve(th *ptrace.Thread, s *socket) ptrace.Decision {
	switch th.Call.Nr {
	case unix.SYS_LISTEN:
		return ptrace.Answer(n.listenCall(th, s))
	case unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME:
		return ptrace.Answer(s.tellName(th))
	case unix.SYS_SETSOCKOPT:
		return n.setOption(th, s)
	case unix.SYS_GETSOCKOPT:
		return n.getOption(th, s)
	case unix.SYS_IOCTL:
		return ptrace.Answer(describeInterface(th))
	case unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG:
		if _, wanted := sourceSlots(th); wanted {
			return ptrace.Watch()
		}
		return ptrace.Proceed()
	}
	if s.mailbox != nil {
		return ptrace.Return(n.sendCall(th, s))
	}
	if a, _ := decode.ReadAddress(th); a.Raw == nil { // The kernel finds the same fault.
		return ptrace.Proceed()
	}
	if s.connected && th.Call.Nr == unix.SYS_SENDTO {
		return ptrace.Watch() // TCP ignores the address, which a unix socket would refuse. Prepare drops it.
	}
	n.config.Unemulated("send(an address on TCP)")
	return ptrace.Answer(unix.EOPNOTSUPP)
}

// Prepare is for a call that the kernel is about to perform under the tracer, because Serve wants it watched.
func (n *Network) Prepare(th *ptrace.Thread) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.find(th)
	if s == nil || s.family == unix.AF_UNIX {
		return
	}
	switch th.Call.Nr {
	case unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG:
		s.prepareReceive(th)
	case unix.SYS_SENDTO:
		if s.mailbox == nil {
			th.Call.Args[4], th.Call.Args[5] = 0, 0
		}
	}
}

func protocolOf(kind int) int {
	if kind == unix.SOCK_DGRAM {
		return unix.IPPROTO_UDP
	}
	return unix.IPPROTO_TCP
}

// open performs socket.
func (n *Network) open(th *ptrace.Thread) ptrace.Decision {
	const options = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	args := &th.Call.Args
	family, flags, protocol := int(int32(args[0])), int(int32(args[1])), int(int32(args[2]))
	s := &socket{family: family, kind: flags &^ options, local: wildcard(family), copy: -1}
	if err := n.vetKind(s, protocol); err != nil {
		return ptrace.Answer(err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if s.kind == unix.SOCK_DGRAM {
		near, err := n.openMailbox(s, flags)
		if err != nil {
			return ptrace.Answer(err)
		}
		defer unix.Close(near)
		return th.Give(near, flags)
	}
	fd, err := newStream(s.kind, flags)
	if err != nil {
		return ptrace.Answer(err)
	}
	if family != unix.AF_UNIX {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 2<<20) // As much as TCP would buffer, if the host allows.
	}
	n.remember(s, inodeOf(fd))
	n.hold(s, fd)
	return th.Give(fd, flags)
}

// vetKind lets no unix datagram socket through: it could send to any of the host's.
func (n *Network) vetKind(s *socket, protocol int) error {
	switch {
	case s.family == unix.AF_UNIX && (s.kind == unix.SOCK_STREAM || s.kind == unix.SOCK_SEQPACKET):
		return nil
	case s.family == unix.AF_UNIX, s.kind&^seccomp.SocketType != 0:
		return unix.EINVAL
	case s.kind == unix.SOCK_RAW, s.kind == unix.SOCK_PACKET:
		return unix.EPERM // It would need a capability.
	case s.kind != unix.SOCK_STREAM && s.kind != unix.SOCK_DGRAM:
		return unix.ESOCKTNOSUPPORT
	case protocol == 0, protocol == protocolOf(s.kind):
		return nil
	case protocol == unix.IPPROTO_ICMP, protocol == unix.IPPROTO_ICMPV6:
		n.config.Unemulated("socket(IPPROTO_ICMP)")
		return unix.EACCES
	default:
		return unix.EPROTONOSUPPORT // As from a kernel without MPTCP or SCTP, which programs expect.
	}
}

// serveAddress decides bind and connect. A unix socket is emulated only for its abstract names.
func (n *Network) serveAddress(th *ptrace.Thread, s *socket) (ptrace.Decision, bool) {
	a, err := decode.ReadAddress(th)
	binding := th.Call.Nr == unix.SYS_BIND
	if s == nil || s.family == unix.AF_UNIX {
		return n.serveUnix(th, s, a)
	}
	var at name
	switch {
	case err != nil:
	case binding:
		if at, err = s.nameFor(a); err == nil {
			err = n.bind(s, at)
		}
	case familyOf(a) == unix.AF_UNSPEC && s.mailbox != nil:
		n.pump(s)
		s.connected = false
	default:
		at, err = s.destination(a)
		if err == nil && s.mailbox == nil {
			return n.connectStream(th, s, at), true
		} else if err == nil {
			err = n.connectDatagram(s, at)
		}
	}
	return ptrace.Answer(err), true
}

func (n *Network) serveUnix(th *ptrace.Thread, s *socket, a decode.Address) (ptrace.Decision, bool) {
	binding, at := th.Call.Nr == unix.SYS_BIND, name{abstract: a.Abstract}
	if binding && len(a.Raw) == 2 && familyOf(a) == unix.AF_UNIX {
		at = n.freeName(s)
	}
	if at.abstract == "" {
		if s != nil && binding && !s.bound && !s.connected && s.copy < 0 {
			if fd, err := n.take(th, s); err == nil { // The broker asks the copy which file it is bound to.
				n.hold(s, fd)
			}
		}
		return ptrace.Decision{}, false
	}
	known := s != nil
	if !known {
		s = &socket{family: unix.AF_UNIX, kind: unix.SOCK_STREAM, copy: -1, seenAt: placeIn(th)}
	}
	if !binding && n.receiver(s, name{}, at) == nil || !known && !isUnixStream(s.seenAt.entry()) {
		return ptrace.Decision{}, false
	}
	if !known {
		id := inodeAt(s.seenAt.entry())
		if id == 0 || n.sockets[id] != nil { // Another thread has changed the descriptor.
			return ptrace.Answer(unix.EBADF), true
		}
		n.remember(s, id)
	}
	if binding {
		return ptrace.Answer(n.bind(s, at)), true
	}
	return n.connectStream(th, s, at), true
}

// freeName chooses an abstract name as the kernel does. If it finds none, the bind fails.
func (n *Network) freeName(s *socket) (at name) {
	const count, tries = 1 << 20, 64
	kind := unix.SOCK_STREAM
	if s != nil {
		kind = s.kind
	}
	for range tries {
		at.abstract = fmt.Sprintf("@%05x", rand.N(count))
		if len(n.ports[port{kind: kind, abstract: at.abstract}]) == 0 {
			break
		}
	}
	return at
}

// isUnixStream asks about a socket that the helper has not made, as it need not where Landlock guards socket files.
func isUnixStream(entry string) bool {
	var protocol [16]byte
	_, _ = unix.Getxattr(entry, "system.sockprotoname", protocol[:]) // What is no socket has none.
	return unix.ByteSliceToString(protocol[:]) == "UNIX-STREAM"
}

func (n *Network) listenCall(th *ptrace.Thread, s *socket) error {
	switch {
	case s.mailbox != nil:
		return unix.EOPNOTSUPP
	case s.connected:
		return unix.EINVAL
	case s.listener != nil:
		return nil
	}
	fd, err := n.take(th, s)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return n.listen(s, fd)
}

// tellName performs getsockname or getpeername.
func (s *socket) tellName(th *ptrace.Thread) error {
	told := s.local
	switch {
	case th.Call.Nr == unix.SYS_GETPEERNAME && !s.connected:
		return unix.ENOTCONN
	case th.Call.Nr == unix.SYS_GETPEERNAME:
		told = s.peer
	case s.connected:
		told = s.source(s.peer)
	}
	out, err := readSlot(th, th.Call.Args[1], th.Call.Args[2])
	if err != nil {
		return err
	}
	return out.fill(th, told.encode(s.family))
}
