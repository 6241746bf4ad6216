//go:build linux || darwin

package darwin

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

// rlimit is a ceiling on one resource of each process.
type rlimit struct {
	Resource int
	Value    uint64
}

// rlimits enforces the limits on files. Those on processes and CPU time are only
// brakes: macOS counts the first for the whole user, who has some running
// already, and the second for each process.
func rlimits(l plan.Limits, running int) []rlimit {
	limits := []rlimit{{unix.RLIMIT_CORE, 0}}
	add := func(resource int, value, allowance int64) {
		if value != 0 {
			limits = append(limits, rlimit{resource, uint64(value) + uint64(allowance)})
		}
	}
	add(unix.RLIMIT_FSIZE, l.FileSize, 0)
	add(unix.RLIMIT_NOFILE, l.OpenFiles, 0)
	add(unix.RLIMIT_STACK, l.Stack, 0)
	add(unix.RLIMIT_CPU, int64(math.Ceil(l.CPU.Seconds())), 0)
	add(unix.RLIMIT_NPROC, l.Procs, int64(running))
	return limits
}

// lower raises no bound but the stack's, as macOS may refuse a soft limit that the hard one allows.
func (r rlimit) lower() error {
	var now syscall.Rlimit
	if err := syscall.Getrlimit(r.Resource, &now); err != nil {
		return err
	}
	if r.Resource == unix.RLIMIT_STACK {
		now.Cur = now.Max
	}
	return syscall.Setrlimit(r.Resource, &syscall.Rlimit{Cur: min(r.Value, now.Cur), Max: min(r.Value, now.Max)})
}

// limitHit names the limit that ended the command, if one did.
func limitHit(l plan.Limits, signal syscall.Signal) (plan.Denial, bool) {
	switch {
	case signal == syscall.SIGXFSZ && l.FileSize != 0:
		return plan.LimitHit(plan.MaxFileSize), true
	case signal == syscall.SIGXCPU && l.CPU != 0:
		return plan.LimitHit(plan.MaxCPU), true
	}
	return plan.Denial{}, false
}
