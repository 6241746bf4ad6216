//go:build linux && (amd64 || arm64)

package meter

// highWater finds the peaks that fall between two samples, from the mark that
// the kernel keeps for each process.
type highWater struct {
	// mappedFiles is the most pages of files that any process was seen to map. The
	// mark includes those, and the host can take them back, so they do not count.
	mappedFiles int64
	// sampledAt is each thread's memory when it last caused a sample of the whole tree.
	sampledAt map[int]int64
}

func (h *highWater) see(status []byte) {
	h.mappedFiles = max(h.mappedFiles, kibibytes(status, "RssFile", "RssShmem"))
}

// Releasing is for a thread that is stopped just before it gives memory back, by
// unmapping it, running another program or exiting.
func (w *Watch) Releasing(thread int) {
	const steps, maxThreads = 16, 4096
	if !w.samplesMemory() {
		return
	}
	status := read(procDir(thread) + "/status")
	w.mu.Lock()
	defer w.mu.Unlock()
	h := &w.marks
	h.see(status)
	w.note(max(kibibytes(status, "RssAnon", "VmPTE"), kibibytes(status, "VmHWM")-h.mappedFiles))

	// A sample is costly, so a thread causes one only when it has grown by a step.
	held := kibibytes(status, "RssAnon", "RssShmem")
	if w.exceeded || held < h.sampledAt[thread]+w.Limits.Memory/steps {
		return
	}
	if h.sampledAt == nil || len(h.sampledAt) == maxThreads {
		h.sampledAt = map[int]int64{}
	}
	h.sampledAt[thread] = held
	w.sampleMemory()
}
