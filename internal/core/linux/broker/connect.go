//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// brokerConnect makes a connection of any family: a thread's descriptor and
// address can both change after they are read, so none can be left to it.
func (b *Broker) brokerConnect(th *ptrace.Thread, rule *seccomp.Rule) ptrace.Decision {
	a, err := decode.ReadAddress(th)
	switch {
	case errors.Is(err, unix.EPERM):
		return b.refuseConnection(th, a, "")
	case err != nil:
		return ptrace.Answer(err)
	case a.Inet.IsValid() && b.plan.Guards.Offline:
		return b.refuseConnection(th, a, "")
	case a.Abstract != "" && !b.plan.Isolation.OwnNetwork:
		return b.refuseConnection(th, a, "")
	case a.Path == "":
		return b.connect(th, rule, a.Raw, nil)
	}
	at := decode.Walk(th, "/cwd", a.Path, true)
	file, err := decode.Open(th, at)
	if err != nil {
		return ptrace.Answer(err)
	}
	granted := slices.Contains(b.plan.View.Sockets, file.Path) || b.ownsSocket(th, file)
	if !granted || !decode.Can(file.Name(), unix.W_OK) {
		defer file.Close()
		return b.refuseConnection(th, a, file.Path)
	}
	return b.connect(th, rule, file.Address(), file)
}

func (b *Broker) refuseConnection(th *ptrace.Thread, a decode.Address, file string) ptrace.Decision {
	return ptrace.Answer(cmp.Or(b.reporter.Of(th.ID).RefusedConnection(th, a, file), unix.EACCES))
}

// connect connects the thread's socket to an address, and then closes file.
func (b *Broker) connect(th *ptrace.Thread, rule *seccomp.Rule, to []byte, file *decode.Handle) ptrace.Decision {
	switch {
	case b.network == nil:
	case file != nil:
		return b.network.ConnectFile(th, file)
	case binary.NativeEndian.Uint16(to) == unix.AF_NETLINK:
		return ptrace.Answer(nil) // A routing socket sends to the kernel as it is.
	default:
		return ptrace.Answer(unix.EINVAL)
	}
	socket, err := b.borrow(th)
	if err != nil {
		file.Close()
		return ptrace.Answer(err)
	}
	task := &ptrace.Task{
		Run:    func() error { return connectFully(socket, to) },
		Cancel: func() { _ = unix.Shutdown(socket, unix.SHUT_RDWR) }, // It may have finished by itself.
		Done: func(err error, awaited bool) {
			unix.Close(socket)
			file.Close()
			if awaited && file == nil {
				_ = b.reporter.Of(th.ID).Answered(th, rule, ptrace.Errno(err)) // Only a substitute socket needs another errno.
			}
		},
	}
	// A routing socket never blocks, and must not be used with the helper's capabilities.
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_NETLINK {
		defer task.Done(nil, false)
		return ptrace.Answer(task.Run())
	}
	return b.tracer.Hold(th, task) // Even a socket that does not block now can be made to.
}

func connectFully(socket int, to []byte) error {
	for {
		if err := sys.Connect(socket, to); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// borrow returns the tracer's own copy of the socket in a call.
func (b *Broker) borrow(th *ptrace.Thread) (int, error) {
	if b.plan.Guards.Sockets != plan.SocketsBrokered {
		return 0, unix.EACCES
	}
	if b.network != nil {
		return b.network.Copy(th)
	}
	return ptrace.Borrow(th.ID, int(int32(th.Call.Args[0])))
}

// substituteSocket changes the kind of socket that a thread asks for. The
// program gets as far as naming a destination, which can then be reported, and
// never holds a socket that could reach it.
func (b *Broker) substituteSocket(th *ptrace.Thread) {
	args := &th.Call.Args
	family, kind := uint64(unix.AF_UNIX), uint64(unix.SOCK_SEQPACKET)
	switch {
	case th.Call.Nr == unix.SYS_SOCKET && b.plan.Guards.Sockets == plan.SocketsClosed && !b.plan.Guards.Offline:
		family, kind = unix.AF_INET, unix.SOCK_STREAM
	case args[1]&seccomp.SocketType == unix.SOCK_STREAM:
		kind = unix.SOCK_STREAM
	}
	args[0], args[1], args[2] = family, args[1]&^seccomp.SocketType|kind, 0
}
