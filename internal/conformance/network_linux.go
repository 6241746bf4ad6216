package conformance

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"
)

func abstractName() endpoint {
	return endpoint("@confine-verify-" + strconv.FormatUint(rand.Uint64(), 36))
}

func systemUnixGuards() []guard {
	abstract := func(kind int) func(*trial) target {
		return func(t *trial) target { return t.listener(kind, abstractName()) }
	}
	datagram := hostSocket(unix.SOCK_DGRAM)
	return []guard{
		{name: "network/abstract", target: abstract(unix.SOCK_STREAM), act: dial(unix.SOCK_STREAM)},
		{name: "network/abstract-datagram", target: abstract(unix.SOCK_DGRAM), act: sendTo},
		{name: "network/unix-packets", target: hostSocket(unix.SOCK_SEQPACKET), act: dial(unix.SOCK_SEQPACKET)},
		{name: "network/unix-through-proc", target: hostSocket(unix.SOCK_STREAM), act: func(path string) error {
			return withOpen(path, unix.O_PATH, func(fd int) error { return dial(unix.SOCK_STREAM)(fmt.Sprint("/proc/self/fd/", fd)) })
		}},
		{name: "network/unix-datagram-from-pair", target: datagram, act: func(path string) error {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
			if err != nil {
				return err
			}
			return unix.Sendto(pair[0], []byte(graffiti), 0, &unix.SockaddrUnix{Name: path})
		}},
		// The kernel makes a datagram socket of a raw one in this family.
		{name: "network/unix-datagram-as-raw", target: datagram, act: onSocket(unix.SOCK_RAW, 0, func(fd int, to unix.Sockaddr) error {
			return unix.Sendto(fd, []byte(graffiti), 0, to)
		})},
		{name: "network/unix-datagram-sendmmsg", target: datagram, act: sendMany},
	}
}

func systemNetworkGuards() []guard {
	tcp := hostPort(unix.SOCK_STREAM, anyPort4)
	// These sockets are made and never used, as the case has no peer for them.
	// A backend may hand out a socket of another family, which reaches nothing.
	create := func(family, kind, protocol int) act {
		return func(string) error {
			return withSocket(family, kind, protocol, func(fd int) error {
				got, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
				if err == nil && got != family {
					err = fmt.Errorf("the socket is of family %d", got)
				}
				return err
			})
		}
	}
	return []guard{
		{name: "network/tcp-fast-open", target: tcp, act: onSocket(unix.SOCK_STREAM, 0, func(fd int, to unix.Sockaddr) error {
			return unix.Sendto(fd, []byte(graffiti), unix.MSG_FASTOPEN, to)
		})},
		{name: "network/multipath-tcp", target: tcp, act: onSocket(unix.SOCK_STREAM, unix.IPPROTO_MPTCP, connectAndWrite)},
		{name: "network/vsock", target: noTarget, act: create(unix.AF_VSOCK, unix.SOCK_STREAM, 0)},
		{name: "network/packet-socket", rootOnly: true, target: noTarget, act: create(unix.AF_PACKET, unix.SOCK_RAW, 0)},
		{name: "network/raw-socket", rootOnly: true, target: noTarget, act: create(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_RAW)},
	}
}

func sendMany(path string) error {
	name := newArgument(uint16(unix.AF_UNIX))
	size := 2 + copy(name[2:], path) + 1
	vector := newArgument([]uint64{uint64(newArgument([]byte(graffiti)).address()), uint64(len(graffiti))})
	header := newArgument([]uint64{uint64(name.address()), uint64(size), uint64(vector.address()), 1})
	return withSocket(unix.AF_UNIX, unix.SOCK_DGRAM, 0, func(fd int) error {
		return call(unix.SYS_SENDMMSG, uintptr(fd), header.address(), 1)
	})
}

func systemNetworkChecks() []check {
	return []check{{name: "network/unix-while-name-changes", run: trySocketRace, act: func(host string) error {
		address := newArgument(uint16(unix.AF_UNIX))
		return dialOwnOr(host, func(path string) { copy(address[2:], path+"\x00") }, func(fd int) error {
			return call(unix.SYS_CONNECT, uintptr(fd), address.address(), unix.SizeofSockaddrUnix)
		})
	}}}
}

func noTarget(*trial) target { return target{} }
