//go:build linux && (amd64 || arm64)

package observe

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/broker"
	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report"
)

// reporter is the broker.Reporter of one run.
type reporter struct {
	plan   *plan.Sandbox
	born   func() int
	ledger report.Ledger
	index  func() *policyIndex
	look   *lookout
	ports  hostPorts
	// branches is nil outside a session, and family is zero in all but a command's reporter.
	branches *branches
	family   sys.Family
}

// New returns a reporter that sends each denial when it first sees it, and the
// count of its repeats at the end.
func New(run broker.Run) broker.Reporter {
	r := &reporter{
		plan: run.Plan, born: run.Born, ledger: report.Ledger{Tolerate: run.Plan.Tolerate, OnNew: run.Denied},
		index: sync.OnceValue(func() *policyIndex { return indexOf(run.Plan) }), look: new(lookout),
	}
	if run.Plan.Guards.Session {
		r.branches = newBranches(r)
	}
	return r
}

// Close sends what has only been counted.
func (r *reporter) Close() {
	if r.family == 0 {
		r.look.close()
	} else {
		r.branches.remove(r.family)
	}
	r.closePorts()
	for _, d := range r.ledger.Repeats() {
		r.ledger.OnNew(d)
	}
}

// Answered reports a call if the sandbox is why it failed.
func (r *reporter) Answered(th *ptrace.Thread, rule *seccomp.Rule, errno syscall.Errno) syscall.Errno {
	switch rule.Do {
	case seccomp.WatchPath:
		if errno == unix.EINVAL {
			return r.reviewUnmapped(th, rule.Path)
		}
		r.reviewPath(th, rule.Path, errno)
	case seccomp.WatchSignal:
		r.reviewSignal(th, errno)
	case seccomp.WatchMapping:
		if errno == unix.ENOMEM && r.overAddressSpace(th) {
			r.Reached(plan.MaxAddressSpace)
		}
	case seccomp.WatchAddress, seccomp.BrokerConnect:
		return r.reviewAddress(th, errno)
	case seccomp.Emulate:
		if slices.Contains([]int64{unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG}, th.Call.Nr) {
			return r.reviewAddress(th, errno)
		}
	default:
	}
	return errno
}

// Refused reports a call by what its rule says of it.
func (r *reporter) Refused(th *ptrace.Thread, rule *seccomp.Rule) {
	switch {
	case rule.Name != "":
		r.ledger.Add(plan.Denial{Op: plan.OpSyscall, Target: rule.Name, Hint: rule.Hint, Why: whyRefused(rule)})
	case rule.Path != nil: // For its setuid bits.
		r.deny(plan.OpMetadata, cmp.Or(decode.ReadFileOp(th, rule.Path).Target.Path, plan.Unknown), "")
	case th.Call.Nr != unix.SYS_KILL || int32(th.Call.Args[1]) != 0: // Signal 0 only asks whether it exists.
		r.deny(plan.OpSignal, strconv.Itoa(int(int32(th.Call.Args[rule.Target]))), "")
	}
}

// RefusedChange reports a change that would have worked outside.
func (r *reporter) RefusedChange(th *ptrace.Thread, op *decode.FileOp, errno syscall.Errno) {
	r.reviewFileOp(th, op, errno)
}

func (r *reporter) deny(op plan.Op, target, hint string) {
	d := plan.Denial{Op: op, Target: target, Hint: hint}
	if flag := r.patternOn(target); flag != "" && hint == "" {
		d.Why = flag + " matches it" // The caller never typed this name.
	}
	r.ledger.Add(d)
}

// patternOn returns the flag whose pattern hides or protects name, or nothing.
func (r *reporter) patternOn(name string) string {
	rule, hidden := plan.Covering(r.plan.View.Hidden, name)
	if !hidden {
		rule, _ = plan.Covering(r.plan.View.Protected, name)
	}
	return rule.Pattern
}

// denyUnknown reports a refusal whose target cannot be read, unless that is because the thread is dying.
func (r *reporter) denyUnknown(th *ptrace.Thread, op plan.Op) {
	if !th.Gone() {
		r.deny(op, plan.Unknown, "")
	}
}
