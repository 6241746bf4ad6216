//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
)

// notifying returns the rule of a call that goes to a listener, or nil.
func (b *Broker) notifying(th *ptrace.Thread) *seccomp.Rule {
	rule := b.table.Match(th.Call.Nr, &th.Call.Args)
	if rule == nil || !rule.Notifies() {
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
	case b.reporter.Harmless(th, rule.Path):
		return ptrace.Proceed()
	default:
		return ptrace.Watch()
	}
}

// Summoned watches the call that the thread was summoned for, and leaves any other to the filter.
func (b *Broker) Summoned(th *ptrace.Thread) ptrace.Decision {
	rule := b.notifying(th)
	if rule == nil || rule.Do != seccomp.WatchPath {
		return ptrace.Proceed()
	}
	return b.decide(th)
}

// WasQueued is false for an open that can wait by itself, which a signal must still interrupt.
func (b *Broker) WasQueued(th *ptrace.Thread) bool {
	rule := b.notifying(th)
	if rule == nil || rule.Path.Effect != seccomp.Opens {
		return rule != nil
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
