//go:build linux && (amd64 || arm64)

package decode

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// Inet returns an address that the kernel has given, or the zero value if it is of another family.
func Inet(address unix.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	default:
		return netip.AddrPort{}
	}
}
