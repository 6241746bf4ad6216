//go:build linux && (amd64 || arm64)

package observe

import (
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/plan"
)

// Reached reports a limit.
func (r *reporter) Reached(limit plan.Feature) { r.ledger.Add(plan.LimitHit(limit)) }

// Signaled reports a 32-bit program, and the file-size limit, whose signal a tracer sees even if the
// program ignores it. The kernel's own comes as a call fails with EFBIG.
func (r *reporter) Signaled(th *ptrace.Thread, signal syscall.Signal) {
	r.reviewCrash(th, signal)
	if signal != unix.SIGXFSZ || !boundBy(th, unix.RLIMIT_FSIZE, r.plan.Limits.FileSize) {
		return
	}
	result, err := th.ID.Result()
	if err == nil && result == -int64(unix.EFBIG) {
		r.Reached(plan.MaxFileSize)
	}
}

// boundBy reports whether the run's limit is in force, and not a lower one of the program's own.
func boundBy(th *ptrace.Thread, resource int, limit int64) bool {
	var own unix.Rlimit
	return limit != 0 && (unix.Prlimit(int(th.ID), resource, nil, &own) != nil || own.Cur >= uint64(limit)-1) // Go keeps one file in hand.
}

// overAddressSpace tells the limit from the other reasons for which a mapping fails.
func (r *reporter) overAddressSpace(th *ptrace.Thread) bool {
	size := th.Call.Args[1]
	if th.Call.Nr == unix.SYS_MREMAP {
		size = th.Call.Args[2] - min(size, th.Call.Args[2])
	}
	mapped, err := strconv.ParseUint(ptrace.Status(int(th.ID), "VmSize"), 10, 64)
	return err != nil || size/1024+mapped >= uint64(r.plan.Limits.AddressSpace)/1024
}
