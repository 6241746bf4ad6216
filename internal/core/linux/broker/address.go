//go:build linux && (amd64 || arm64)

package broker

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// address is the tracer's own copy of a socket address.
type address struct {
	raw []byte
	// At most one of these is set. An abstract name starts with @.
	inet           netip.AddrPort
	path, abstract string
}

func readAddress(th *thread) (address, error) {
	const maxSize = 128
	args := &th.call.Args
	at, size := args[1], uint32(args[2])
	switch th.call.Nr {
	case unix.SYS_SENDTO:
		at, size = args[4], uint32(args[5])
	case unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		var header [2]uint64
		if err := th.read(args[1], sys.View(&header)); err != nil || header[0] == 0 {
			return address{}, err
		}
		at, size = header[0], uint32(header[1])
	}
	if size < 2 || size > maxSize {
		return address{}, unix.EINVAL
	}
	a := address{raw: make([]byte, size)}
	if err := th.read(at, a.raw); err != nil {
		return address{}, err
	}
	switch family, body := binary.NativeEndian.Uint16(a.raw), a.raw[2:]; {
	case family == unix.AF_INET && len(body) >= 6:
		a.inet = netip.AddrPortFrom(netip.AddrFrom4([4]byte(body[2:])), binary.BigEndian.Uint16(body))
	case family == unix.AF_INET6 && len(body) >= 22:
		a.inet = netip.AddrPortFrom(netip.AddrFrom16([16]byte(body[6:])).Unmap(), binary.BigEndian.Uint16(body))
	case family == unix.AF_UNIX && len(body) > 0 && body[0] == 0:
		a.abstract = "@" + string(body[1:])
	case family == unix.AF_UNIX:
		a.path, _, _ = strings.Cut(string(body), "\x00")
	}
	return a, nil
}

// substituteSocket changes the kind of socket that a thread asks for. The
// program gets as far as naming a destination, which can then be reported, and
// never holds a socket that could reach it.
func (t *Tracer) substituteSocket(th *thread) {
	args := &th.call.Args
	family, kind := uint64(unix.AF_UNIX), uint64(unix.SOCK_SEQPACKET)
	switch {
	case th.call.Nr == unix.SYS_SOCKET && t.plan.Guards.Sockets == plan.SocketsClosed && !t.plan.Guards.Offline:
		family, kind = unix.AF_INET, unix.SOCK_STREAM
	case args[1]&seccomp.SocketType == unix.SOCK_STREAM:
		kind = unix.SOCK_STREAM
	}
	args[0], args[1], args[2] = family, args[1]&^seccomp.SocketType|kind, 0
}

// judgeAddress records what became of a call on a socket address. It returns
// the errno to show, which is clearer than a substitute socket's.
func (t *Tracer) judgeAddress(th *thread, errno syscall.Errno) syscall.Errno {
	binding := th.call.Nr == unix.SYS_BIND
	if errno == unix.EBADF || errno == unix.ENOTSOCK || errno == 0 && !binding && !t.plan.Network.Granted() {
		return errno
	}
	a, err := readAddress(th)
	if binding && errno == 0 && a.path != "" {
		t.adoptSocket(th)
	}
	ownNetwork := t.plan.Isolation.OwnNetwork
	switch {
	case a.inet.IsValid() && t.plan.Guards.Offline && binding && a.inet.Port() == 0:
		t.deny(plan.OpConnect, a.inet.Addr().String(), "--allow-network") // A server on any port, unlike a connection to port 0.
		return unix.EACCES
	case a.inet.IsValid() && t.plan.Guards.Offline:
		t.deny(plan.OpConnect, a.inet.String(), "--allow-network")
		return unix.EACCES
	case a.inet.IsValid() && ownNetwork && !binding && !a.inet.Addr().IsLoopback() && !a.inet.Addr().IsUnspecified():
		// The gateway drops those that it carried.
		t.ledger.AddAttempt(plan.Denial{Op: plan.OpConnect, Target: a.inet.String(), Hint: plan.Flag("--allow-host", a.inet.String())})
	case ownNetwork && errno == unix.ENETUNREACH, errors.Is(err, unix.EPERM) && (errno == unix.EACCES || errno == unix.EPERM):
		t.deny(plan.OpConnect, plan.Unknown, "")
	case binding && a.path+a.abstract != "" && t.plan.Guards.Sockets == plan.SocketsClosed && !t.plan.Guards.Offline:
		if a.path != "" {
			a.path = t.walk(th, "/cwd", a.path, false).path
		}
		t.deny(plan.OpConnect, a.path+a.abstract, "")
		return unix.EACCES
	case a.path != "" && binding:
		t.judgeBind(th, a, errno)
	case errno == 0 || binding:
	case a.path != "":
		return t.judgeUnixPath(th, a, errno)
	case a.abstract != "" && (errno != unix.ECONNREFUSED || ownNetwork) && hostListens(a.abstract):
		t.deny(plan.OpConnect, a.abstract, "")
	}
	return errno
}

func (t *Tracer) judgeBind(th *thread, a address, errno syscall.Errno) {
	if errno == unix.EROFS || errno == unix.EACCES {
		call := seccomp.PathCall{Effect: seccomp.Creates, To: seccomp.Place{Path: seccomp.None}, Value: seccomp.None}
		t.judgeFileOp(th, &fileOp{PathCall: &call, at: t.walk(th, "/cwd", a.path, false)}, errno)
	}
}

func (t *Tracer) judgeUnixPath(th *thread, a address, errno syscall.Errno) syscall.Errno {
	// Without Landlock's help, any other error may come from a substitute socket.
	substitute := t.plan.Guards.Sockets != plan.SocketsLandlock && errno != unix.EAGAIN && errno != unix.EPIPE
	if errno != unix.EACCES && !substitute {
		return errno
	}
	name := t.walk(th, "/cwd", a.path, true).path
	if substitute && th.call.Nr != unix.SYS_CONNECT && exists(name) {
		t.deny(plan.OpConnect, name, "") // No grant brings datagrams back.
		return unix.EACCES
	}
	return t.refuseSocket(name)
}

// refuseSocket reports a unix socket if a connection would have worked outside,
// and returns the errno to show.
func (t *Tracer) refuseSocket(name string) syscall.Errno {
	if name == "" {
		t.deny(plan.OpConnect, plan.Unknown, "")
		return unix.EACCES
	}
	// A datagram connection tells a live socket from a stale file, and its owner sees nothing.
	if err := withSocketFile(name, probeSocket); err != nil && !errors.Is(err, unix.EPROTOTYPE) {
		return errnoOf(err)
	}
	hint := plan.Flag("--allow-socket", name)
	if _, hidden := plan.Covering(t.plan.View.Hidden, name); hidden || t.plan.Guards.Sockets == plan.SocketsClosed {
		hint = ""
	}
	t.deny(plan.OpConnect, name, hint)
	return unix.EACCES
}

// withSocketFile calls use with an address for name, however long name is.
func withSocketFile(name string, use func(address []byte) error) error {
	fd, err := openLong(name, unix.O_PATH)
	if err != nil {
		return err
	}
	file := handle{fd: fd}
	defer file.close()
	return use(file.address())
}

func (h *handle) address() []byte {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), h.name()+"\x00"...)
}

func probeSocket(address []byte) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil // Unable to tell, it counts as live.
	}
	defer unix.Close(fd)
	return sys.Connect(fd, address)
}

func hostListens(abstract string) bool {
	sockets, err := os.ReadFile("/proc/net/unix")
	return err != nil || strings.Contains(string(sockets), " "+strings.ReplaceAll(abstract, "\x00", "@")+"\n")
}
