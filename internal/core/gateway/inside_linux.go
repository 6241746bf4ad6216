package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// Inside is the gateway's foothold in the run's network, which has only a loopback.
type Inside struct {
	// DNS is a UDP socket bound to 127.0.0.1:53. Start takes ownership of it,
	// also when it fails.
	DNS int
	// Socket makes a close-on-exec socket in the namespace. It must be safe for
	// concurrent use, and may be nil when the grants are empty.
	Socket func(domain, typ, proto int) (fd int, err error)
	// Doors replaces Socket where the network is emulated. DNS is then a packet
	// socket, and a reply repeats the DNSTag bytes that precede its query.
	Doors  Doors
	DNSTag int
	// Blame, if set, takes the refusals in place of the function that Start is given.
	Blame Blame
}

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

func family(addr netip.Addr) int {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func sockaddr(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

func (in Inside) listen(at netip.AddrPort) (_ listener, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("listen on %s in the run: %w", at, err)
		}
	}()
	if in.Doors != nil {
		return listenAtDoor(in.Doors, at)
	}
	fd, err := in.Socket(family(at.Addr()), unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer file.Close()
	// An IPv6 address that is local by a route alone cannot be bound otherwise.
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1); err != nil {
		return nil, err
	}
	// The run may have used the port before it was granted, and left a connection in TIME_WAIT.
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, sockaddr(at)); err != nil {
		return nil, err
	}
	if err := unix.Listen(fd, 2*maxConnections); err != nil {
		return nil, err
	}
	l, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return l.(listener), nil
}

func (in Inside) dial(ctx context.Context, to netip.AddrPort) (stream, error) {
	if in.Doors != nil {
		return dialDoor(in.Doors, to)
	}
	fd, err := in.Socket(family(to.Addr()), unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	file, err := pollable(fd)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	// A deadline fails only on a closed file, where nothing waits.
	defer context.AfterFunc(ctx, func() { _ = file.SetDeadline(longAgo()) })()
	// Connecting again returns the outcome of the attempt that is under way.
	if waitErr := raw.Write(func(fd uintptr) bool {
		err = unix.Connect(int(fd), sockaddr(to))
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY)
	}); waitErr != nil {
		return nil, waitErr
	}
	if err != nil {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(stream), nil
}

// pollable takes ownership of fd and returns it as a file that has deadlines.
func pollable(fd int) (*os.File, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// addAddress gives the loopback interface an IPv4 address, which makes all of
// its prefix local.
func (in Inside) addAddress(p netip.Prefix) error {
	body := []byte{unix.AF_INET, byte(p.Bits()), 0, unix.RT_SCOPE_UNIVERSE} // struct ifaddrmsg
	body = binary.NativeEndian.AppendUint32(body, loopbackIndex)
	body = appendAttribute(body, unix.IFA_LOCAL, p.Addr().AsSlice())
	if err := in.netlink(unix.RTM_NEWADDR, body); err != nil {
		return fmt.Errorf("add address %s in the run: %w", p, err)
	}
	return nil
}

// addLocalRoute makes one address local. Unlike a new IPv6 address, a route
// works as soon as the kernel has acknowledged it.
func (in Inside) addLocalRoute(addr netip.Addr) error {
	body := []byte{ // struct rtmsg
		byte(family(addr)), byte(addr.BitLen()), 0, 0,
		unix.RT_TABLE_LOCAL, unix.RTPROT_STATIC, unix.RT_SCOPE_HOST, unix.RTN_LOCAL,
		0, 0, 0, 0,
	}
	body = appendAttribute(body, unix.RTA_DST, addr.AsSlice())
	body = appendAttribute(body, unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex))
	if err := in.netlink(unix.RTM_NEWROUTE, body); err != nil {
		return fmt.Errorf("add a route to %s in the run: %w", addr, err)
	}
	return nil
}

// appendAttribute needs a value whose length is a multiple of four.
func appendAttribute(b []byte, kind uint16, value []byte) []byte {
	b = binary.NativeEndian.AppendUint16(b, uint16(unix.SizeofRtAttr+len(value)))
	b = binary.NativeEndian.AppendUint16(b, kind)
	return append(b, value...)
}

func (in Inside) netlink(kind uint16, body []byte) error {
	if in.Doors != nil {
		return nil // There, any address that has a listener is local.
	}
	fd, err := in.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request := make([]byte, unix.SizeofNlMsghdr, unix.SizeofNlMsghdr+len(body))
	binary.NativeEndian.PutUint32(request, uint32(cap(request)))
	binary.NativeEndian.PutUint16(request[4:], kind)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_ACK|unix.NLM_F_CREATE|unix.NLM_F_REPLACE)
	// With an explicit destination the kernel checks this process's rights alone,
	// and not also those of whoever made the socket.
	if err := unix.Sendto(fd, append(request, body...), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	reply := make([]byte, 512)
	n, err := unix.Read(fd, reply)
	if err != nil {
		return err
	}
	if n < unix.SizeofNlMsghdr+4 || binary.NativeEndian.Uint16(reply[4:]) != unix.NLMSG_ERROR {
		return errors.New("the kernel's answer is not an acknowledgement")
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
