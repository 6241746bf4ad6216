//go:build linux && (amd64 || arm64)

package loopback

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// name is an address on the network: an IP address with a port, or a unix socket's abstract name.
type name struct {
	ip netip.AddrPort
	// abstract starts with @.
	abstract string
}

func loopback(is4 bool) netip.Addr {
	if is4 {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

// wildcard is the name of a socket that is not bound.
func wildcard(family int) name {
	switch family {
	case unix.AF_INET:
		return name{ip: netip.AddrPortFrom(netip.IPv4Unspecified(), 0)}
	case unix.AF_INET6:
		return name{ip: netip.AddrPortFrom(netip.IPv6Unspecified(), 0)}
	default:
		return name{}
	}
}

func (a name) withAddr(addr netip.Addr) name { return name{ip: netip.AddrPortFrom(addr, a.ip.Port())} }

func familyOf(a decode.Address) int { return int(binary.NativeEndian.Uint16(a.Raw)) }

// nameFor checks an address as the kernel would for this kind of socket.
func (s *socket) nameFor(a decode.Address) (name, error) {
	const shortest6 = 24
	given := familyOf(a)
	switch {
	case s.family == unix.AF_UNIX:
		return name{abstract: a.Abstract}, nil
	case len(a.Raw) < unix.SizeofSockaddrInet4:
		return name{}, unix.EINVAL
	case s.family == unix.AF_INET6 && given == unix.AF_INET && s.mailbox != nil:
	case s.family == unix.AF_INET6 && len(a.Raw) < shortest6:
		return name{}, unix.EINVAL
	case given != s.family:
		return name{}, unix.EAFNOSUPPORT
	}
	return name{ip: a.Inet}, nil
}

// encode returns the name in the kernel's format, for a socket of a family.
func (a name) encode(family int) []byte {
	out := binary.NativeEndian.AppendUint16(make([]byte, 0, unix.SizeofSockaddrInet6), uint16(family))
	switch {
	case family == unix.AF_UNIX && a.abstract == "":
		return out
	case family == unix.AF_UNIX:
		return append(append(out, 0), a.abstract[1:]...)
	}
	out = binary.BigEndian.AppendUint16(out, a.ip.Port())
	if family == unix.AF_INET {
		return append(out, a.ip.Addr().AsSlice()...)[:unix.SizeofSockaddrInet4]
	}
	addr := a.ip.Addr().As16()
	return append(append(out, 0, 0, 0, 0), addr[:]...)[:unix.SizeofSockaddrInet6]
}

// slot is where a thread wants a value of unknown size.
type slot struct {
	at, sizeAt uint64
	room       int32
}

func readSlot(th *ptrace.Thread, at, sizeAt uint64) (slot, error) {
	out := slot{at: at, sizeAt: sizeAt}
	err := th.Read(sizeAt, sys.View(&out.room))
	if err == nil && out.room < 0 {
		err = unix.EINVAL
	}
	out.room = max(out.room, 0) // The thread can change it before the kernel looks.
	return out, err
}

// fill writes as much of value as fits, and its whole size.
func (o slot) fill(th *ptrace.Thread, value []byte) error {
	if err := th.Write(o.at, value[:min(len(value), int(o.room))]); err != nil || len(value) == int(o.room) {
		return err
	}
	return o.setSize(th, len(value))
}

func (o slot) setSize(th *ptrace.Thread, size int) error {
	return th.Write(o.sizeAt, sys.Bytes(int32(size)))
}

// refill is fill after the kernel has written a size of its own.
func (o slot) refill(th *ptrace.Thread, value []byte) {
	// The call has succeeded, so these fail only if the thread is dying or has unmapped its own buffer.
	_ = th.Write(o.at, value[:min(len(value), int(o.room))])
	_ = o.setSize(th, len(value))
}

func interfaceAddrs() (addrs []netip.Addr) {
	assigned, _ := net.InterfaceAddrs() // Without them, only the loopback is local.
	for _, a := range assigned {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs
}

// isLocal reports whether a socket of the run's may have addr.
func (n *Network) isLocal(addr netip.Addr) bool {
	return addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(n.hostAddrs(), addr)
}
