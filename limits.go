package confine

import (
	"cmp"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

// withDefaults leaves no field zero: what has no default is Unlimited.
func (l Limits) withDefaults() Limits {
	return Limits{
		Timeout: cmp.Or(l.Timeout, time.Minute), MaxCPU: cmp.Or(l.MaxCPU, Unlimited),
		MaxMemory: cmp.Or(l.MaxMemory, Unlimited), MaxProcs: cmp.Or(l.MaxProcs, 1024),
		MaxFileSize: cmp.Or(l.MaxFileSize, 1<<30), MaxAddressSpace: cmp.Or(l.MaxAddressSpace, Unlimited),
		MaxOpenFiles: cmp.Or(l.MaxOpenFiles, Unlimited), MaxOutput: cmp.Or(l.MaxOutput, 8<<20),
	}
}

func (l Limits) forPlan() (limits plan.Limits, ofCommand plan.CommandLimits, failure *plan.Failure) {
	bound := func(name string, value int64) int64 {
		if value < 0 && failure == nil {
			failure = plan.Fail(plan.Invalid, "the limit %s is negative", name).WithHint("confine.Unlimited lifts a limit")
		}
		if value == Unlimited {
			return 0
		}
		return value
	}
	l = l.withDefaults()
	ofCommand = plan.CommandLimits{Timeout: time.Duration(bound("Timeout", int64(l.Timeout))), Output: bound("MaxOutput", l.MaxOutput)}
	limits = plan.Limits{
		CPU:    time.Duration(bound("MaxCPU", int64(l.MaxCPU))),
		Memory: bound("MaxMemory", l.MaxMemory), Procs: bound("MaxProcs", l.MaxProcs),
		FileSize: bound("MaxFileSize", l.MaxFileSize), AddressSpace: bound("MaxAddressSpace", l.MaxAddressSpace),
		OpenFiles: bound("MaxOpenFiles", l.MaxOpenFiles),
	}
	return limits, ofCommand, failure
}
