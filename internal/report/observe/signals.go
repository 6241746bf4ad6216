//go:build linux && (amd64 || arm64)

package observe

import (
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/plan"
)

// reviewSignal reports a signal for a process of the host's, which a run with
// process ids of its own cannot even name.
func (r *reporter) reviewSignal(th *ptrace.Thread, errno syscall.Errno) {
	pid := int(int32(th.Call.Args[0]))
	if errno == unix.EPERM || errno == unix.ESRCH && r.neverInside(th, max(pid, -pid)) && unix.Kill(pid, 0) == nil {
		r.deny(plan.OpSignal, strconv.Itoa(pid), "")
	}
}

// neverInside reports whether no process of the run can have had an id. They are
// given out in order, so each is near the thread's own.
func (r *reporter) neverInside(th *ptrace.Thread, pid int) bool {
	used := r.born() + 1 // the maker of sockets
	ids := strings.Fields(ptrace.Status(int(th.ID), "NSpid"))
	if pid <= 1 || used >= setup.PidsBeforeWrap || len(ids) == 0 {
		return false
	}
	own, err := strconv.Atoi(ids[len(ids)-1])
	return err == nil && max(pid-own, own-pid) > used
}
