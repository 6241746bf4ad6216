//go:build linux && (amd64 || arm64)

package observe

import (
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/plan"
)

// reviewSignal reports a signal for a process of the host's, which a run with
// process ids of its own cannot even name.
func (r *reporter) reviewSignal(th *ptrace.Thread, errno syscall.Errno) {
	const ownProcesses = 2 // pid 1 and the maker of sockets
	pid := int(int32(th.Call.Args[0]))
	neverInside := max(pid, -pid) > r.born()+ownProcesses
	if errno == unix.EPERM || errno == unix.ESRCH && neverInside && unix.Kill(pid, 0) == nil {
		r.deny(plan.OpSignal, strconv.Itoa(pid), "")
	}
}
