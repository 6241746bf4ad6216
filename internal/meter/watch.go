//go:build linux && (amd64 || arm64)

package meter

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/sys"
)

// The pause between samples grows with their cost, so that a large tree does
// not keep a processor busy.
const (
	minPause    = 5 * time.Millisecond
	maxPause    = 200 * time.Millisecond
	pauseFactor = 4
)

// Tree returns the live processes of a run, and the CPU time of its dead ones.
type Tree func() (live []int, dead time.Duration)

// Watch samples a tree until a limit is passed or it is stopped.
type Watch struct {
	Limits plan.Limits
	Tree   Tree
	// Tmpfs holds a descriptor of each of the run's private file systems.
	Tmpfs []int
	// Cgroup, if not nil, limits memory in place of sampling.
	Cgroup *Cgroup
	// Exceeded is called at most once, and must end the run.
	Exceeded func(plan.Feature)

	peak int64
	// sharedBefore is the least shared memory that the host has had during the run.
	sharedBefore int64
	stop, done   chan struct{}
}

func (w *Watch) samplesMemory() bool { return w.Limits.Memory != 0 && w.Cgroup == nil }

// Start begins sampling, if any limit needs it.
func (w *Watch) Start() {
	if w.Limits.CPU != 0 || w.samplesMemory() {
		w.stop, w.done = make(chan struct{}), make(chan struct{})
		w.sharedBefore = hostShared()
		go w.run()
	}
}

// Stop ends sampling, and returns the most memory that a sample found.
func (w *Watch) Stop() int64 {
	if w.stop != nil {
		close(w.stop)
		<-w.done
	}
	return w.peak
}

func (w *Watch) run() {
	defer close(w.done)
	for pause := minPause; ; {
		select {
		case <-w.stop:
			return
		case <-time.After(pause):
		}
		began := time.Now()
		if limit, exceeded := w.sample(); exceeded {
			w.Exceeded(limit)
			return
		}
		pause = min(max(minPause, pauseFactor*time.Since(began)), maxPause)
	}
}

func (w *Watch) sample() (limit plan.Feature, exceeded bool) {
	live, cpu := w.Tree()
	if w.Limits.CPU != 0 {
		for _, pid := range live {
			cpu += sys.CPUTime(pid)
		}
		if cpu > w.Limits.CPU {
			return plan.MaxCPU, true
		}
	}
	if !w.samplesMemory() {
		return "", false
	}
	shared := hostShared()
	w.sharedBefore = min(w.sharedBefore, shared)
	used := measure(live, w.Tmpfs, shared-w.sharedBefore, w.peak)
	if used > w.Limits.Memory {
		// Shares shift while processes fork and exit, so one reading can count a page twice.
		live, _ = w.Tree()
		used = min(used, measure(live, w.Tmpfs, shared-w.sharedBefore, 0))
	}
	w.peak = max(w.peak, used)
	return plan.MaxMemory, used > w.Limits.Memory
}

// Descendants is the Tree of a run that is not traced. It misses the time of
// processes that nobody waits for.
func Descendants(root int) Tree {
	// Fields of /proc/PID/stat, counted from the one after the name.
	const parent, childUser, childSystem, tick = 1, 13, 14, 10 * time.Millisecond
	return func() (live []int, dead time.Duration) {
		children, reaped := map[int][]int{}, map[int]time.Duration{}
		for _, name := range names("/proc") {
			pid, err := strconv.Atoi(name)
			if err != nil {
				continue
			}
			stat, _ := os.ReadFile("/proc/" + name + "/stat") // A process that is gone has no fields.
			if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > childSystem {
				ppid := int(number(fields[parent]))
				children[ppid] = append(children[ppid], pid)
				reaped[pid] = time.Duration(number(fields[childUser])+number(fields[childSystem])) * tick
			}
		}
		live = []int{root}
		for i := 0; i < len(live); i++ {
			pid := live[i]
			live, dead = append(live, children[pid]...), dead+reaped[pid]
			delete(children, pid)
		}
		return live[1:], dead
	}
}
