//go:build linux && (amd64 || arm64)

package meter

import (
	"sync"
	"time"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// The pause between samples grows with their cost, so that a large tree does
// not keep a processor busy.
const (
	minPause    = 5 * time.Millisecond
	maxPause    = 200 * time.Millisecond
	pauseFactor = 4
)

// Watch samples a tree until a limit is passed or it is stopped.
type Watch struct {
	Limits plan.Limits
	Tree   Tree
	// Traced says that a tracer calls Releasing, Forget, MadeFile and Shared.
	Traced bool
	// Tmpfs holds a descriptor of each of the run's private file systems.
	Tmpfs []int
	// Cgroup, if not nil, limits memory in place of sampling.
	Cgroup *Cgroup
	// Exceeded is called at most once, and must end the run.
	Exceeded func(plan.Feature)
	// Births is set for a traced session, and has a token whenever a process has been born.
	// While the spawner is alone, no sample is taken.
	Births <-chan struct{}

	stop, done chan struct{}

	mu       sync.Mutex
	exceeded bool
	peak     int64
	shared   sharedMemory
	marks    map[int]*mark
	// heldUp is how long the run has waited for samples since it began.
	heldUp time.Duration
	began  time.Time
}

func (w *Watch) samplesMemory() bool { return w.Limits.Memory != 0 && w.Cgroup == nil }

// Start begins sampling, if any limit needs it.
func (w *Watch) Start() {
	if w.Limits.CPU != 0 || w.samplesMemory() {
		w.stop, w.done = make(chan struct{}), make(chan struct{})
		w.shared, w.marks, w.began = newSharedMemory(w.Traced, w.shared.inputs), map[int]*mark{}, time.Now()
		go w.run()
	}
}

// Stop ends sampling, and returns the most memory that the tree was seen to hold.
func (w *Watch) Stop() int64 {
	if w.stop == nil {
		return 0
	}
	close(w.stop)
	<-w.done
	if w.samplesMemory() {
		w.note(w.shared.release(nil))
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
		w.sample()
		pause = min(max(minPause, pauseFactor*time.Since(began)), maxPause)
		if w.isAtRest() {
			select {
			case <-w.stop:
			case <-w.Births:
			}
		}
	}
}

func (w *Watch) isAtRest() bool {
	if w.Births == nil {
		return false
	}
	live, _ := w.Tree()
	return len(live) == 1
}

func (w *Watch) sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Limits.CPU != 0 {
		live, cpu := w.Tree()
		for _, pid := range live {
			cpu += sys.CPUTime(pid)
		}
		if cpu > w.Limits.CPU {
			w.exceed(plan.MaxCPU)
		}
	}
	if w.samplesMemory() && !w.exceeded {
		w.sampleMemory()
	}
}

func (w *Watch) sampleMemory() {
	used := w.measure(w.peak)
	if used > w.Limits.Memory {
		// A reading takes time, so it can count a page that moves meanwhile twice.
		used = min(used, w.measure(0))
	}
	w.note(used)
}

// note records an amount of memory that the tree has held.
func (w *Watch) note(used int64) {
	w.peak = max(w.peak, used)
	if used > w.Limits.Memory {
		w.exceed(plan.MaxMemory)
	}
}

func (w *Watch) exceed(limit plan.Feature) {
	if !w.exceeded {
		w.exceeded = true
		w.Exceeded(limit)
	}
}
