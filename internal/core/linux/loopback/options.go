//go:build linux && (amd64 || arm64)

package loopback

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

type option struct{ level, name int32 }

// The options that the emulation acts on.
var (
	reuseAddress = option{unix.SOL_SOCKET, unix.SO_REUSEADDR}
	reusePort    = option{unix.SOL_SOCKET, unix.SO_REUSEPORT}
	only6        = option{unix.IPPROTO_IPV6, unix.IPV6_V6ONLY}
)

func tcp(name int32) option { return option{unix.IPPROTO_TCP, name} }
func ip4(name int32) option { return option{unix.IPPROTO_IP, name} }
func ip6(name int32) option { return option{unix.IPPROTO_IPV6, name} }

// defaults holds the options that are remembered, each with its first value. Those
// that are not acted on tune what happens to packets, of which there are none.
var defaults = sync.OnceValue(func() map[option]int32 {
	return map[option]int32{
		reuseAddress: 0, reusePort: 0, only6: 0,

		tcp(unix.TCP_NODELAY): 0, tcp(unix.TCP_CORK): 0, tcp(unix.TCP_QUICKACK): 1, tcp(unix.TCP_MAXSEG): 32768,
		tcp(unix.TCP_KEEPIDLE): 7200, tcp(unix.TCP_KEEPINTVL): 75, tcp(unix.TCP_KEEPCNT): 9, tcp(unix.TCP_USER_TIMEOUT): 0,
		tcp(unix.TCP_SYNCNT): 6, tcp(unix.TCP_LINGER2): 60, tcp(unix.TCP_DEFER_ACCEPT): 0, tcp(unix.TCP_WINDOW_CLAMP): 0,
		tcp(unix.TCP_FASTOPEN): 0, tcp(unix.TCP_FASTOPEN_CONNECT): 0, tcp(unix.TCP_NOTSENT_LOWAT): 0,

		ip4(unix.IP_TOS): 0, ip4(unix.IP_TTL): 64, ip4(unix.IP_RECVERR): 0, ip4(unix.IP_MTU_DISCOVER): 1, ip4(unix.IP_MTU): 65535,
		ip4(unix.IP_BIND_ADDRESS_NO_PORT): 0, ip4(unix.IP_FREEBIND): 0,
		ip4(unix.IP_MULTICAST_TTL): 1, ip4(unix.IP_MULTICAST_LOOP): 1, ip4(unix.IP_MULTICAST_ALL): 1,

		ip6(unix.IPV6_TCLASS): 0, ip6(unix.IPV6_UNICAST_HOPS): 64, ip6(unix.IPV6_RECVERR): 0, ip6(unix.IPV6_MTU_DISCOVER): 1,
		ip6(unix.IPV6_MTU): 65536, ip6(unix.IPV6_DONTFRAG): 0, ip6(unix.IPV6_ADDR_PREFERENCES): 0,
		ip6(unix.IPV6_MULTICAST_HOPS): 1, ip6(unix.IPV6_MULTICAST_LOOP): 1, ip6(unix.IPV6_MULTICAST_ALL): 1,
	}
})

// alwaysOff holds options that ask for control messages. Erlang copies their values to each socket that it accepts.
var alwaysOff = []option{ip4(unix.IP_RECVTOS), ip4(unix.IP_RECVTTL), ip6(unix.IPV6_RECVTCLASS)}

func (s *socket) has(o option) bool { return s.options[o] != 0 }

// fits reports whether the kernel would know the option's level on such a socket.
func (s *socket) fits(o option) bool {
	return (o.level != unix.IPPROTO_TCP || s.mailbox == nil) && (o.level != unix.IPPROTO_IPV6 || s.family == unix.AF_INET6)
}

func optionIn(th *ptrace.Thread) option {
	return option{int32(th.Call.Args[1]), int32(th.Call.Args[2])}
}

func (n *Network) setOption(th *ptrace.Thread, s *socket) ptrace.Decision {
	// A unix socket fills up with far less than TCP does, and the gateway leaves some of its data unread.
	const leastBuffer = 128 << 10
	o, size := optionIn(th), min(uint32(th.Call.Args[4]), 4)
	_, known := defaults()[o]
	var value int32
	err := th.Read(th.Call.Args[3], sys.View(&value)[:size])
	switch {
	case err != nil:
		return ptrace.Answer(err)
	case o == option{unix.SOL_SOCKET, unix.SO_SNDBUF} && value < leastBuffer:
		return ptrace.Answer(nil)
	case o == option{unix.SOL_SOCKET, unix.SO_LINGER}:
		n.prepareReset(th, s)
		return ptrace.Proceed()
	case o.level == unix.SOL_SOCKET && !known:
		return ptrace.Proceed()
	case !s.fits(o):
		return ptrace.Answer(unix.ENOPROTOOPT)
	case value == 0 && slices.Contains(alwaysOff, o):
		return ptrace.Answer(nil)
	case !known:
		return n.refuseOption("setsockopt", o)
	case size < 4 && o.level != unix.IPPROTO_IP, o == only6 && s.bound:
		return ptrace.Answer(unix.EINVAL)
	}
	if s.options == nil {
		s.options = map[option]int32{}
	}
	s.options[o] = value
	return ptrace.Answer(nil)
}

func (n *Network) getOption(th *ptrace.Thread, s *socket) ptrace.Decision {
	o := optionIn(th)
	if o == (option{unix.SOL_SOCKET, unix.SO_ERROR}) && s.failure == 0 {
		return ptrace.Proceed()
	}
	value, known := s.option(o)
	switch {
	case !s.fits(o):
		return ptrace.Answer(unix.EOPNOTSUPP)
	case !known:
		return n.refuseOption("getsockopt", o)
	}
	out, err := readSlot(th, th.Call.Args[3], th.Call.Args[4])
	if err == nil {
		err = out.fill(th, value[:min(len(value), int(out.room))])
	}
	return ptrace.Answer(err)
}

func (s *socket) option(o option) ([]byte, bool) {
	switch o {
	case option{unix.SOL_SOCKET, unix.SO_DOMAIN}:
		return sys.Bytes(int32(s.family)), true
	case option{unix.SOL_SOCKET, unix.SO_TYPE}:
		return sys.Bytes(int32(s.kind)), true
	case option{unix.SOL_SOCKET, unix.SO_PROTOCOL}:
		return sys.Bytes(int32(protocolOf(s.kind))), true
	case option{unix.SOL_SOCKET, unix.SO_ERROR}:
		return sys.Bytes(int32(s.takeFailure())), true
	case ip4(unix.IP_OPTIONS):
		return nil, true
	case tcp(unix.TCP_INFO):
		return sys.Bytes(unix.TCPInfo{State: s.state()}), true
	}
	first, known := defaults()[o]
	if value, set := s.options[o]; set {
		return sys.Bytes(value), true
	}
	return sys.Bytes(first), known || slices.Contains(alwaysOff, o)
}

func (s *socket) state() uint8 {
	switch {
	case s.connected:
		return unix.BPF_TCP_ESTABLISHED
	case s.listener != nil:
		return unix.BPF_TCP_LISTEN
	default:
		return unix.BPF_TCP_CLOSE
	}
}

func (n *Network) refuseOption(call string, o option) ptrace.Decision {
	n.config.Unemulated(call + "(" + o.String() + ")")
	return ptrace.Answer(unix.ENOPROTOOPT)
}

// String names the options that programs are known to ask for.
func (o option) String() string {
	known := map[option]string{
		tcp(unix.TCP_CONGESTION): "TCP_CONGESTION", tcp(unix.TCP_ULP): "TCP_ULP", tcp(unix.TCP_MD5SIG): "TCP_MD5SIG",
		tcp(unix.TCP_REPAIR): "TCP_REPAIR", tcp(unix.TCP_INQ): "TCP_INQ",
		ip4(unix.IP_ADD_MEMBERSHIP): "IP_ADD_MEMBERSHIP", ip4(unix.IP_MULTICAST_IF): "IP_MULTICAST_IF", ip4(unix.IP_OPTIONS): "IP_OPTIONS",
		ip4(unix.IP_PKTINFO): "IP_PKTINFO", ip4(unix.IP_RECVTOS): "IP_RECVTOS", ip4(unix.IP_RECVTTL): "IP_RECVTTL",
		ip4(unix.IP_TRANSPARENT): "IP_TRANSPARENT", ip4(unix.IP_HDRINCL): "IP_HDRINCL",
		ip6(unix.IPV6_JOIN_GROUP): "IPV6_JOIN_GROUP", ip6(unix.IPV6_MULTICAST_IF): "IPV6_MULTICAST_IF",
		ip6(unix.IPV6_RECVPKTINFO): "IPV6_RECVPKTINFO", ip6(unix.IPV6_RECVTCLASS): "IPV6_RECVTCLASS",
		ip6(unix.IPV6_RECVHOPLIMIT):          "IPV6_RECVHOPLIMIT",
		{unix.IPPROTO_UDP, unix.UDP_SEGMENT}: "UDP_SEGMENT", {unix.IPPROTO_UDP, unix.UDP_GRO}: "UDP_GRO", {unix.IPPROTO_UDP, unix.UDP_CORK}: "UDP_CORK",
	}
	levels := map[int32]string{unix.IPPROTO_IP: "IPPROTO_IP", unix.IPPROTO_IPV6: "IPPROTO_IPV6", unix.IPPROTO_TCP: "IPPROTO_TCP", unix.IPPROTO_UDP: "IPPROTO_UDP"}
	return cmp.Or(known[o], cmp.Or(levels[o.level], strconv.Itoa(int(o.level)))+", "+strconv.Itoa(int(o.name)))
}

// describeInterface answers a request for an interface's address, which only an internet socket takes.
func describeInterface(th *ptrace.Thread) error {
	const requestSize = 40 // struct ifreq
	request := make([]byte, requestSize)
	if err := th.Read(th.Call.Args[2], request); err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := sys.Ioctl(fd, uint32(th.Call.Args[1]), request); err != nil {
		return err
	}
	return th.Write(th.Call.Args[2], request)
}
