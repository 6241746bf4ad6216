//go:build linux && (amd64 || arm64)

package decode

import (
	"encoding/binary"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// Address is the tracer's own copy of a socket address.
type Address struct {
	Raw []byte
	// At most one of these is set. An abstract name starts with @.
	Inet           netip.AddrPort
	Path, Abstract string
}

// ReadAddress copies the address that the thread's call names.
func ReadAddress(th *ptrace.Thread) (Address, error) {
	args := &th.Call.Args
	at, size := args[1], uint32(args[2])
	switch th.Call.Nr {
	case unix.SYS_SENDTO:
		at, size = args[4], uint32(args[5])
	case unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		var header [2]uint64
		if err := th.Read(args[1], sys.View(&header)); err != nil || header[0] == 0 {
			return Address{}, err
		}
		at, size = header[0], uint32(header[1])
	}
	return ReadAddressAt(th, at, size)
}

// ReadAddressAt copies an address from the thread's memory.
func ReadAddressAt(th *ptrace.Thread, at uint64, size uint32) (Address, error) {
	const maxSize = 128
	if size < 2 || size > maxSize {
		return Address{}, unix.EINVAL
	}
	a := Address{Raw: make([]byte, size)}
	if err := th.Read(at, a.Raw); err != nil {
		return Address{}, err
	}
	switch family, body := binary.NativeEndian.Uint16(a.Raw), a.Raw[2:]; {
	case family == unix.AF_INET && len(body) >= 6:
		a.Inet = netip.AddrPortFrom(netip.AddrFrom4([4]byte(body[2:])), binary.BigEndian.Uint16(body))
	case family == unix.AF_INET6 && len(body) >= 22:
		a.Inet = netip.AddrPortFrom(netip.AddrFrom16([16]byte(body[6:])).Unmap(), binary.BigEndian.Uint16(body))
	case family == unix.AF_UNIX && len(body) > 0 && body[0] == 0:
		a.Abstract = "@" + string(body[1:])
	case family == unix.AF_UNIX:
		a.Path, _, _ = strings.Cut(string(body), "\x00")
	}
	return a, nil
}
