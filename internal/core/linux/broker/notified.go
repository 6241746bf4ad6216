//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/plan"
)

// notifying returns the rule of a call that goes to a listener, or nil.
func (b *Broker) notifying(th *ptrace.Thread) *seccomp.Rule {
	rule := b.table.Match(th.Call.Nr, &th.Call.Args)
	if rule == nil || !b.table.Notifies(rule) {
		return nil
	}
	return rule
}

// Notified performs a brokered call. One that is only watched is confined by the
// kernel whatever is decided here, so the reporter may say that it need not be.
func (b *Broker) Notified(th *ptrace.Thread) ptrace.Decision {
	rule := b.notifying(th)
	switch {
	case rule == nil:
		return ptrace.Answer(unix.ENOSYS)
	case rule.Do == seccomp.BrokerPath:
		return b.brokerPath(th, rule)
	case rule.Do == seccomp.Emulate:
		return b.emulate(th, rule)
	case rule.Do == seccomp.Supply:
		return b.supplyMarked(th, rule)
	}
	wanted := b.supplyFor(th, rule.Path)
	switch {
	case wanted != nil && !wanted.controls:
		return b.give(th, wanted)
	case wanted == nil && b.reporter.Of(th.ID).Harmless(th, rule.Path):
		return ptrace.Proceed()
	default:
		return ptrace.Watch()
	}
}

// emulate decides a call on a socket, where the run has an emulated network.
func (b *Broker) emulate(th *ptrace.Thread, rule *seccomp.Rule) ptrace.Decision {
	b.served.Store(int64(th.ID))
	b.knock(th)
	if decision, emulated := b.network.Serve(th); emulated {
		return decision
	}
	switch th.Call.Nr {
	case unix.SYS_CONNECT:
		if b.plan.Guards.Sockets != plan.SocketsLandlock {
			return b.brokerConnect(th, rule)
		}
		return ptrace.Watch()
	case unix.SYS_BIND, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		if a, err := decode.ReadAddress(th); err != nil || a.Path+a.Abstract != "" || !b.plan.Guards.Listen {
			return ptrace.Watch()
		}
	}
	return ptrace.Proceed()
}

// Summoned watches the call that the thread was summoned for, and leaves any other to the filter.
func (b *Broker) Summoned(th *ptrace.Thread) ptrace.Decision {
	rule := b.notifying(th)
	switch {
	case rule == nil:
	case rule.Do == seccomp.WatchPath:
		return b.decide(th)
	case rule.Do == seccomp.Emulate && th.Call.Nr != unix.SYS_SOCKET:
		b.network.Prepare(th)
		return ptrace.Watch()
	}
	return ptrace.Proceed()
}

// WasQueued is false for a call that can wait by itself, which a signal must still interrupt.
func (b *Broker) WasQueued(th *ptrace.Thread) bool {
	transfers := []int64{unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG}
	rule := b.table.Match(th.Call.Nr, &th.Call.Args)
	switch {
	case rule == nil:
		return false
	case rule.Do == seccomp.Emulate && slices.Contains(transfers, th.Call.Nr):
		return th.Flags(th.Call.Args[0])&unix.O_NONBLOCK != 0
	case rule.Path == nil || rule.Path.Effect != seccomp.Opens:
		return b.table.Notifies(rule)
	case !b.table.NotifiesPaths(): // Otherwise even an open that the broker has rewritten goes on to the listener.
		return false
	}
	op := decode.ReadFileOp(th, rule.Path)
	if op.FlagBits&unix.O_NONBLOCK != 0 || op.FlagBits&unix.O_ACCMODE == unix.O_RDWR && !mayBeSerial(op.Target.Path) {
		return true
	}
	file, err := decode.Open(th, op.Target)
	if err != nil {
		return true
	}
	defer file.Close()
	named := path.IsAbs(file.Path) // An open never waits for the other end of an anonymous pipe.
	waits := file.Is(unix.S_IFIFO) && named || mayBeSerial(file.Path)
	return !waits
}

// mayBeSerial reports whether a device may be a line, whose open waits for a carrier.
func mayBeSerial(name string) bool { return name != "/dev/tty" && strings.HasPrefix(name, "/dev/tty") }
