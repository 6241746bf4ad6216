//go:build linux && (amd64 || arm64)

package launcher

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/meter"
	"github.com/confine/confine/internal/core/plan"
)

// endStragglers lets the processes that outlive the command finish their work,
// and then has the rest killed.
func (s *session) endStragglers() {
	if !s.wasKilled() {
		s.outcome.Stragglers = meter.AwaitIdle(s.watch.Tree, s.wasKilled)
	}
	s.signal(unix.SIGKILL)
	_ = s.box.children.Write([]byte{0}) // If the reaper is gone, the next read finds that.
}

func (s *session) wasKilled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.killed
}

// account completes the usage, and reports the limits that show only at the end.
func (s *session) account() {
	out, limits := &s.outcome, s.Plan.Limits
	sampled := s.watch.Stop()
	if s.box.broker != nil {
		// The reaper's figure misses children that nobody waited for.
		_, cpu := s.box.broker.Tracer().Processes()
		out.CPU = max(out.CPU, cpu)
	} else if syscall.Signal(out.Signal) == unix.SIGXFSZ && limits.FileSize != 0 {
		s.limitHit(plan.MaxFileSize)
	}
	switch cgroup := s.watch.Cgroup; {
	case cgroup != nil:
		peak, exceeded := cgroup.Usage()
		cgroup.Remove()
		out.MemoryMethod = plan.ByCgroup
		if peak != 0 {
			out.PeakMemory = peak
		}
		if exceeded {
			s.limitHit(plan.MaxMemory)
		}
	case limits.Memory != 0:
		out.MemoryMethod = plan.BySampling
		if sampled != 0 {
			out.PeakMemory = sampled
		}
	}
	if slices.ContainsFunc(s.box.tmpfs.FDs, isFull) {
		s.limitHit(plan.TmpfsSize)
	}
}

func isFull(tmpfs int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(tmpfs, &fs) == nil && (fs.Bavail == 0 || fs.Ffree == 0)
}

func (s *session) limitHit(limit plan.Feature) { s.deny(plan.LimitHit(limit)) }

// exceeded kills before it reports, as a report waits for a supervisor that is suspended.
func (s *session) exceeded(limit plan.Feature) {
	s.signal(unix.SIGKILL)
	s.limitHit(limit)
}
