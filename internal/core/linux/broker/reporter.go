//go:build linux && (amd64 || arm64)

package broker

import (
	"net/netip"
	"syscall"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// Reporter works out which failures are denials. It is told of decisions and
// makes none, so every guarantee stands without it. Where it returns an errno,
// that is a clearer one for a call that fails anyway, or zero.
type Reporter interface {
	// Of returns the reporter for what a thread does: in a session, that of its command.
	Of(thread sys.Tracee) Reporter
	// Branch returns a reporter for one command of a session. Once that is closed,
	// what is left of the command is reported as the session's.
	Branch(family sys.Family, denied func(plan.Denial)) Reporter
	// Harmless reports that a call on a path cannot become a denial, however it ends.
	// The listener's thread calls it, RefusedChange, Refused and Reached, beside the tracer's.
	Harmless(th *ptrace.Thread, call *seccomp.PathCall) bool
	// Answered gets the kernel's answer to a call that ran.
	Answered(th *ptrace.Thread, rule *seccomp.Rule, errno syscall.Errno) syscall.Errno
	// Refused gets a call that the broker has cancelled by its rule.
	Refused(th *ptrace.Thread, rule *seccomp.Rule)
	// RefusedChange gets a change to a file that is not known to be in a writable path.
	RefusedChange(th *ptrace.Thread, op *decode.FileOp, errno syscall.Errno)
	// RefusedConnection gets a destination, and the path of its file if it has one.
	RefusedConnection(th *ptrace.Thread, to decode.Address, file string) syscall.Errno
	// Unreachable gets an address that the run's network does not lead to, and Unemulated
	// an option or a call that the emulated one lacks. Any goroutine may call them.
	Unreachable(to netip.AddrPort)
	Unemulated(name string)
	// ClosedPort gets a loopback address at which the emulated network has no TCP listener,
	// BoundPort a TCP port that the run has taken there, and PrivilegedPort a bind that it has refused.
	ClosedPort(to netip.AddrPort)
	BoundPort(port uint16)
	PrivilegedPort(at netip.AddrPort)
	// Reached gets a limit for which the broker has cancelled a call.
	Reached(limit plan.Feature)
	// Signaled gets a signal that is about to be delivered.
	Signaled(th *ptrace.Thread, signal syscall.Signal)
	// Close is called when no process is left.
	Close()
}

// Run describes a run to its reporter.
type Run struct {
	Plan *plan.Sandbox
	// Born returns how many processes and threads the run has had.
	Born func() int
	// Denied sends a denial to the supervisor.
	Denied func(plan.Denial)
}

// NewReporter returns the reporter for one run.
type NewReporter func(Run) Reporter

type silent struct{}

func (s silent) Of(sys.Tracee) Reporter                                               { return s }
func (s silent) Branch(sys.Family, func(plan.Denial)) Reporter                        { return s }
func (silent) Harmless(*ptrace.Thread, *seccomp.PathCall) bool                        { return false }
func (silent) Answered(*ptrace.Thread, *seccomp.Rule, syscall.Errno) syscall.Errno    { return 0 }
func (silent) Refused(*ptrace.Thread, *seccomp.Rule)                                  {}
func (silent) RefusedChange(*ptrace.Thread, *decode.FileOp, syscall.Errno)            {}
func (silent) RefusedConnection(*ptrace.Thread, decode.Address, string) syscall.Errno { return 0 }
func (silent) Unreachable(netip.AddrPort)                                             {}
func (silent) Unemulated(string)                                                      {}
func (silent) ClosedPort(netip.AddrPort)                                              {}
func (silent) BoundPort(uint16)                                                       {}
func (silent) PrivilegedPort(netip.AddrPort)                                          {}
func (silent) Reached(plan.Feature)                                                   {}
func (silent) Signaled(*ptrace.Thread, syscall.Signal)                                {}
func (silent) Close()                                                                 {}
