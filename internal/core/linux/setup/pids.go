//go:build linux && (amd64 || arm64)

package setup

import (
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
)

// PidsBeforeWrap is how many process ids a run uses before they can start again from the lowest.
const PidsBeforeWrap = 8192

// varyProcessIDs starts the ids of the reaper's own PID namespace at random, so that
// a pid file of an earlier run names no live process. Nothing is confined by it, so it may fail.
func varyProcessIDs(s *forkvm.Script) {
	const usualMax, highestMax = 1 << 15, 1 << 22
	var closed forkvm.Label
	s.Doing("choose the first process id", "")
	fd := s.Call(unix.SYS_OPENAT, cwd, s.Text("/proc/sys/kernel/ns_last_pid"), num(unix.O_WRONLY|unix.O_CLOEXEC)).AllowAny().Else(&closed).Result()
	// The second is refused where the host's limit holds in a new namespace, as before Linux 6.14.
	for _, span := range [][2]int{{1000, usualMax}, {usualMax, highestMax}} {
		last := strconv.Itoa(span[0] + rand.IntN(span[1]-span[0]-PidsBeforeWrap))
		s.Call(unix.SYS_PWRITE64, fd, s.Text(last), num(len(last)), num(0)).AllowAny()
	}
	s.Call(unix.SYS_CLOSE, fd).AllowAny()
	s.Mark(&closed)
}
