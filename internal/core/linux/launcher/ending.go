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
func (r *run) endStragglers() {
	if !r.wasKilled() {
		r.outcome.Stragglers = meter.AwaitIdle(r.watch.Tree, r.wasKilled)
	}
	r.signal(unix.SIGKILL)
	_ = r.box.children.Write([]byte{0}) // If the reaper is gone, the next read finds that.
}

func (r *run) wasKilled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.killed
}

// account completes the usage, and reports the limits that show only at the end.
func (r *run) account() {
	out, limits := &r.outcome, r.Plan.Limits
	sampled := r.watch.Stop()
	if r.box.broker != nil {
		// The reaper's figure misses children that nobody waited for.
		_, cpu := r.box.broker.Tracer().Processes()
		out.CPU = max(out.CPU, cpu)
	} else if syscall.Signal(out.Signal) == unix.SIGXFSZ && limits.FileSize != 0 {
		r.limitHit(plan.MaxFileSize)
	}
	switch cgroup := r.watch.Cgroup; {
	case cgroup != nil:
		peak, exceeded := cgroup.Usage()
		cgroup.Remove()
		out.MemoryMethod = plan.ByCgroup
		if peak != 0 {
			out.PeakMemory = peak
		}
		if exceeded {
			r.limitHit(plan.MaxMemory)
		}
	case limits.Memory != 0:
		out.MemoryMethod = plan.BySampling
		if sampled != 0 {
			out.PeakMemory = sampled
		}
	}
	if slices.ContainsFunc(r.box.tmpfs.FDs, isFull) {
		r.limitHit(plan.TmpfsSize)
	}
}

func isFull(tmpfs int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(tmpfs, &fs) == nil && (fs.Bavail == 0 || fs.Ffree == 0)
}

func (r *run) limitHit(limit plan.Feature) {
	r.session.limitHit(limit)
	r.deny(plan.LimitHit(limit))
}

// exceeded kills before it reports, as a report waits for a supervisor that is suspended.
func (r *run) exceeded(limit plan.Feature) {
	r.signal(unix.SIGKILL)
	r.limitHit(limit)
}
