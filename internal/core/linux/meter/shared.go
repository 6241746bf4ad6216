//go:build linux && (amd64 || arm64)

package meter

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// maxFiles bounds the descriptors that a run can make its helper hold.
	maxFiles = 256
	// boundless is more than any machine has, and leaves room to add to it.
	boundless = math.MaxInt64 >> 12
)

// sharedMemory follows memory that can exist with no page table pointing to it.
// A memory file is measured through a descriptor of the meter's own. No other
// kind can be, so it is charged the rise in the whole host's shared memory, up to
// what it has room for.
type sharedMemory struct {
	traced bool
	// hostLeast is the least shared memory that the host has had during the run.
	hostLeast int64
	files     map[inode]int
	madeFiles bool
	// inputs are the caller's, and sealed.
	inputs []inode
	// missedFiles says that there has been a memory file of which the meter has no descriptor.
	missedFiles bool
	// requested is all the shared mappings that the run has made, and largest is one of them.
	requested, largest int64
	// segments is all the System V memory that it has asked for.
	segments int64
}

func newSharedMemory(traced bool, inputs []inode) sharedMemory {
	return sharedMemory{traced: traced, inputs: inputs, hostLeast: hostShared(), files: map[inode]int{}}
}

func hostShared() int64 { return kibibytes(read("/proc/meminfo"), "Shmem") }

func (s *sharedMemory) hostGrowth() int64 {
	now := hostShared()
	s.hostLeast = min(s.hostLeast, now)
	return now - s.hostLeast
}

// Exempt keeps the files among a command's streams from counting as its own memory.
func (w *Watch) Exempt(streams []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, fd := range streams {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			w.shared.inputs = append(w.shared.inputs, inode(stat.Ino))
		}
	}
}

// MadeFile is for a thread that is stopped just after it has made a memory file.
func (w *Watch) MadeFile(thread, fd int) {
	if !w.samplesMemory() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &w.shared
	if len(s.files) == maxFiles {
		w.sampleMemory() // It lets go of those that have been closed.
	}
	known := len(s.files)
	s.hold(procDir(thread) + "/fd/" + strconv.Itoa(fd))
	s.madeFiles, s.missedFiles = true, s.missedFiles || len(s.files) == known
}

// Shared is for a run that asks for a shared anonymous mapping, or for a System V segment.
func (w *Watch) Shared(size uint64, segment bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, bytes := &w.shared, int64(min(size, boundless))
	if segment {
		s.segments = min(s.segments+bytes, boundless)
		return
	}
	s.requested, s.largest = min(s.requested+bytes, boundless), max(s.largest, bytes)
}

// hold keeps a descriptor of the memory file at entry, and returns its inode.
func (s *sharedMemory) hold(entry string) inode {
	fd, err := unix.Open(entry, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	var stat unix.Stat_t
	link, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)) // What has no name is no memory file.
	if !strings.HasPrefix(link, "/memfd:") || unix.Fstat(fd, &stat) != nil || slices.Contains(s.inputs, inode(stat.Ino)) {
		unix.Close(fd)
		return 0
	}
	id := inode(stat.Ino)
	_, known := s.files[id]
	if known || len(s.files) == maxFiles {
		s.missedFiles = s.missedFiles || !known
		unix.Close(fd)
	} else {
		s.files[id] = fd
	}
	return id
}

// release lets go of the files that the run no longer has, which without a survey
// is all. It returns the size of the largest, which the run did hold.
func (s *sharedMemory) release(found *survey) (largest int64) {
	for id, fd := range s.files {
		if found != nil && (found.inFlight || found.open[id] || found.mapped[id] > 0) {
			continue
		}
		largest = max(largest, allocated(fd))
		s.missedFiles = s.missedFiles || found != nil && found.opaque
		unix.Close(fd)
		delete(s.files, id)
	}
	return largest
}

func (s *sharedMemory) inFiles() (total int64) {
	for _, fd := range s.files {
		total += allocated(fd)
	}
	return total
}

func allocated(fd int) int64 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // It cannot fail on a descriptor that is held.
	return stat.Blocks * 512
}

// capacity is the most shared memory that the tree can have outside the files that are held.
func (s *sharedMemory) capacity(found *survey) int64 {
	var reach, objects int64
	for id, size := range found.mapped {
		if _, held := s.files[id]; !held {
			reach, objects = min(reach+min(size, boundless), boundless), objects+1
		}
	}
	unheld := objects > 0 || found.inFlight || len(found.open) > len(s.files)
	switch {
	case found.opaque && (s.missedFiles || !s.traced), unheld && s.missedFiles:
		return boundless
	case found.opaque, objects > 0 && s.largest > s.requested/objects:
		return s.segments + max(reach, s.requested)
	default:
		// A mapping that has been cut short still keeps the whole of its object.
		return s.segments + max(reach, objects*s.largest)
	}
}
