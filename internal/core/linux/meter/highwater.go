//go:build linux && (amd64 || arm64)

package meter

import (
	"time"

	"github.com/confine/confine/internal/core/linux/sys"
)

// mark is what the meter remembers of one process's memory. With the high-water
// mark that the kernel keeps, it finds the peaks that fall between two samples.
type mark struct {
	// mappedFiles is the most pages of files that it was seen to map. The kernel's
	// mark includes those, and the host can take them back, so they do not count.
	mappedFiles int64
	// sampledAt is its memory when it last caused a sample of the whole tree.
	sampledAt int64
}

// see updates the mark of a process from its status, and returns it.
func (w *Watch) see(pid int, status []byte) *mark {
	if !w.Traced {
		return new(mark) // Nothing would read it, or say when to forget it.
	}
	m := w.marks[pid]
	if m == nil {
		m = new(mark)
		w.marks[pid] = m
	}
	m.mappedFiles = max(m.mappedFiles, kibibytes(status, "RssFile", "RssShmem"))
	return m
}

// Forget is for a process that has ended, or has begun another program.
func (w *Watch) Forget(pid int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.marks, pid)
}

// Releasing is for a thread that is stopped just before it gives memory back, by
// unmapping it, running another program or exiting.
func (w *Watch) Releasing(thread int) {
	const steps, allowance = 16, 50 * time.Millisecond
	if !w.samplesMemory() {
		return
	}
	status := read(procDir(thread) + "/status")
	owner, parent := int(field(status, "Tgid")), int(field(status, "PPid"))
	if sys.ShareMemory(thread, parent) {
		owner = parent // Between vfork and exec, a child's memory is its parent's.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.see(owner, status)
	w.note(max(kibibytes(status, "RssAnon", "VmPTE"), kibibytes(status, "VmHWM")-m.mappedFiles))

	// A sample is costly and holds the run up. So a process causes one only when it
	// has grown by a step, and such samples get only a part of the run's time.
	// Shared memory is exempt, as nothing else would count it.
	held := kibibytes(status, "RssAnon", "RssShmem")
	step := w.Limits.Memory / steps
	overspent := w.heldUp > allowance+time.Since(w.began)/(2*pauseFactor)
	if w.exceeded || held < m.sampledAt+step || overspent && kibibytes(status, "RssShmem") < step {
		return
	}
	m.sampledAt = held
	began := time.Now()
	w.sampleMemory()
	w.heldUp += time.Since(began)
}
