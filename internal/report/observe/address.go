//go:build linux && (amd64 || arm64)

package observe

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report/hint"
)

// reviewAddress records what became of a call on a socket address. It returns
// the errno to show, which is clearer than a substitute socket's.
func (r *reporter) reviewAddress(th *ptrace.Thread, errno syscall.Errno) syscall.Errno {
	binding := th.Call.Nr == unix.SYS_BIND
	if errno == unix.EBADF || errno == unix.ENOTSOCK || errno == 0 && !binding && !r.plan.Network.Granted() {
		return errno
	}
	a, err := decode.ReadAddress(th)
	ownNetwork := r.plan.Isolation.OwnNetwork
	switch {
	case a.Inet.IsValid() && r.plan.Guards.Loopback: // The emulation reports for itself.
	case a.Inet.IsValid() && r.plan.Guards.Offline:
		r.denyOffline(a.Inet, binding)
		return unix.EACCES
	case a.Inet.IsValid() && binding:
		r.reviewPort(th, a.Inet, errno)
	case a.Inet.IsValid() && ownNetwork && !destination(a.Inet).Addr().IsLoopback():
		r.Unreachable(a.Inet)
	case a.Inet.IsValid() && ownNetwork && th.Call.Nr == unix.SYS_CONNECT && wasRefused(th, errno):
		r.ClosedPort(destination(a.Inet))
	case ownNetwork && errno == unix.ENETUNREACH, errors.Is(err, unix.EPERM) && (errno == unix.EACCES || errno == unix.EPERM):
		r.denyUnknown(th, plan.OpConnect)
	case binding && a.Path+a.Abstract != "" && r.plan.Guards.Sockets == plan.SocketsClosed && !r.plan.Guards.Offline:
		if a.Path != "" {
			a.Path = decode.Walk(th, "/cwd", a.Path, false).Path
		}
		r.denyBind(a.Path+a.Abstract, hint.NoSockets)
		return unix.EACCES
	case a.Path != "" && binding:
		r.reviewBind(th, a, errno)
	case errno == 0 || binding:
	case a.Path != "":
		return r.reviewUnixPath(th, a, errno)
	case a.Abstract != "" && (errno != unix.ECONNREFUSED || ownNetwork) && hostListens(a.Abstract):
		r.deny(plan.OpConnect, a.Abstract, "")
	}
	return errno
}

// Unreachable records an attempt on an address. The gateway drops those that it carried.
func (r *reporter) Unreachable(to netip.AddrPort) {
	r.ledger.AddAttempt(plan.Denial{Op: plan.OpConnect, Target: to.String(), Hint: plan.Flag("--allow-host", to.String())})
}

// Unemulated reports what a network with namespaces would have had.
func (r *reporter) Unemulated(name string) { r.deny(plan.OpSyscall, name, "") }

func (r *reporter) reviewBind(th *ptrace.Thread, a decode.Address, errno syscall.Errno) {
	if errno == unix.EROFS || errno == unix.EACCES {
		call := seccomp.PathCall{Effect: seccomp.Creates, To: seccomp.Place{Path: seccomp.None}, Value: seccomp.None}
		r.reviewFileOp(th, &decode.FileOp{PathCall: &call, Target: decode.Walk(th, "/cwd", a.Path, false)}, errno)
	}
}

func (r *reporter) reviewUnixPath(th *ptrace.Thread, a decode.Address, errno syscall.Errno) syscall.Errno {
	// Without Landlock's help, any other error may come from a substitute socket.
	substitute := r.plan.Guards.Sockets != plan.SocketsLandlock && errno != unix.EAGAIN && errno != unix.EPIPE
	if errno != unix.EACCES && !substitute {
		return errno
	}
	name := decode.Walk(th, "/cwd", a.Path, true).Path
	if substitute && th.Call.Nr != unix.SYS_CONNECT && decode.Exists(name) {
		r.deny(plan.OpConnect, name, "") // No grant brings datagrams back.
		return unix.EACCES
	}
	return r.refuseSocket(th, name)
}

// refuseSocket reports a unix socket if a connection would have worked outside,
// and returns the errno to show.
func (r *reporter) refuseSocket(th *ptrace.Thread, name string) syscall.Errno {
	if name == "" {
		r.denyUnknown(th, plan.OpConnect)
		return unix.EACCES
	}
	if err := probeSocket(name); err != nil && !errors.Is(err, unix.EPROTOTYPE) {
		return ptrace.Errno(err)
	}
	flag := plan.Flag("--allow-socket", name)
	if _, hidden := plan.Covering(r.plan.View.Hidden, name); hidden || r.plan.Guards.Sockets == plan.SocketsClosed {
		flag = ""
	}
	r.deny(plan.OpConnect, name, flag)
	return unix.EACCES
}

func hostListens(abstract string) bool {
	sockets, err := os.ReadFile("/proc/net/unix")
	return err != nil || strings.Contains(string(sockets), " "+strings.ReplaceAll(abstract, "\x00", "@")+"\n")
}

func probeSocket(name string) error {
	fd, err := decode.OpenLong(name, unix.O_PATH)
	if err != nil {
		return err
	}
	file := decode.Handle{FD: fd}
	defer file.Close()
	return file.ProbeSocket()
}

// RefusedConnection reports a destination that would have answered outside.
func (r *reporter) RefusedConnection(th *ptrace.Thread, to decode.Address, file string) syscall.Errno {
	switch {
	case to.Inet.IsValid():
		return r.reviewAddress(th, unix.EACCES)
	case to.Abstract == "":
		return r.refuseSocket(th, file)
	case !hostListens(to.Abstract):
		return unix.ECONNREFUSED
	}
	r.deny(plan.OpConnect, to.Abstract, "")
	return unix.EACCES
}
