//go:build linux && (amd64 || arm64)

package seccomp

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

func (b *builder) sockets() {
	const unvetted = "a datagram names its own destination, where no connect can be vetted"
	socket := func(do Action, errno syscall.Errno, why string, when ...Cond) {
		b.add(Rule{Nr: unix.SYS_SOCKET, Do: do, Errno: errno, Why: why}, when...)
	}
	local := is(0, unix.AF_UNIX)
	if b.Sockets != plan.SocketsLandlock {
		datagram := []Cond{local, not(masked(1, SocketType, unix.SOCK_STREAM)), not(masked(1, SocketType, unix.SOCK_SEQPACKET))}
		socket(Substitute, unix.EACCES, unvetted, datagram...)
		b.add(Rule{Nr: unix.SYS_SOCKETPAIR, Do: Substitute, Errno: unix.EACCES, Why: unvetted}, datagram...)
	}
	if b.Sockets == plan.SocketsClosed && !b.Offline {
		socket(Substitute, unix.EACCES, "nothing else keeps it from the host's socket files", local)
	}
	if b.Loopback && b.Sockets == plan.SocketsBrokered {
		socket(Emulate, 0, "the helper keeps a copy, with which to connect it", local)
	}
	socket(Allow, 0, "what it connects to is checked", local)
	for _, domain := range []uint32{unix.AF_INET, unix.AF_INET6} {
		switch {
		case b.Loopback:
			socket(Emulate, 0, "", is(0, domain))
		case b.Offline:
			socket(Substitute, unix.EACCES, "it would be on the host's network", is(0, domain))
		default:
			socket(Allow, 0, "the network is the run's own, or is granted", is(0, domain))
		}
	}
	socket(Allow, 0, "programs list the network's interfaces with it", is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE))
	b.refuse(unix.SYS_SOCKET, "socket(AF_NETLINK)", unix.EPROTONOSUPPORT, "only routing queries are needed", is(0, unix.AF_NETLINK))
	b.refuse(unix.SYS_SOCKET, "socket(AF_VSOCK)", unix.EAFNOSUPPORT, "it reaches the hypervisor from any namespace", is(0, unix.AF_VSOCK))
	b.refuse(unix.SYS_SOCKET, "socket", unix.EAFNOSUPPORT, "socket families are allowed by list")
	b.refuse(unix.SYS_SOCKETPAIR, "socketpair", unix.EAFNOSUPPORT, "socket families are allowed by list", not(local))
	if b.Loopback {
		b.loopback()
	} else {
		b.addresses()
	}
}

// addresses covers the calls that name where a socket leads.
func (b *builder) addresses() {
	if b.Sockets == plan.SocketsBrokered || b.Sockets == plan.SocketsClosed && b.Offline {
		b.add(Rule{Nr: unix.SYS_CONNECT, Do: BrokerConnect, Errno: unix.EACCES})
	}
	for _, nr := range []int64{unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_SENDMSG, unix.SYS_SENDMMSG} {
		b.add(Rule{Nr: nr, Do: WatchAddress})
	}
	b.add(Rule{Nr: unix.SYS_SENDTO, Do: WatchAddress}, isNot(5, 0))
	if b.Offline {
		b.add(Rule{Nr: unix.SYS_SETSOCKOPT, Do: Pretend}, isNot(1, unix.SOL_SOCKET), isNot(1, unix.SOL_NETLINK))
	}
}

// loopback is addresses for an emulated network, with the calls that would show a unix socket for what it is.
func (b *builder) loopback() {
	emulate := func(nr int64, when ...Cond) { b.add(Rule{Nr: nr, Do: Emulate}, when...) }
	// Set-up makes these before anything serves the listener.
	b.add(Rule{Nr: unix.SYS_SENDMSG, Do: WatchAddress}, marked())
	b.add(Rule{Nr: unix.SYS_RECVMSG, Do: Allow, Why: "set-up receives the streams with it"}, marked())
	for _, nr := range []int64{
		unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_CONNECT, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME,
		unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_RECVMSG, unix.SYS_RECVMMSG,
	} {
		emulate(nr)
	}
	emulate(unix.SYS_SENDTO, isNot(5, 0))
	emulate(unix.SYS_RECVFROM, isNot(4, 0))
	emulate(unix.SYS_RECVFROM, high(isNot(4, 0)))
	b.add(Rule{Nr: unix.SYS_ACCEPT, Do: NamePeer})
	b.add(Rule{Nr: unix.SYS_ACCEPT4, Do: NamePeer})
	for _, nr := range []int64{unix.SYS_SETSOCKOPT, unix.SYS_GETSOCKOPT} {
		emulate(nr, isNot(1, unix.SOL_SOCKET), isNot(1, unix.SOL_NETLINK))
		for _, option := range []uint32{unix.SO_DOMAIN, unix.SO_TYPE, unix.SO_PROTOCOL, unix.SO_REUSEADDR, unix.SO_REUSEPORT} {
			emulate(nr, is(1, unix.SOL_SOCKET), is(2, option))
		}
	}
	emulate(unix.SYS_SETSOCKOPT, is(1, unix.SOL_SOCKET), is(2, unix.SO_SNDBUF))
	emulate(unix.SYS_SETSOCKOPT, is(1, unix.SOL_SOCKET), is(2, unix.SO_LINGER))
	emulate(unix.SYS_GETSOCKOPT, is(1, unix.SOL_SOCKET), is(2, unix.SO_ERROR))
}
