//go:build linux && (amd64 || arm64)

package meter

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// measure returns the memory that the host cannot reclaim from the tree: private
// and shared anonymous pages, swap, and the contents of memory files and of its
// own tmpfs. A page that processes share counts once. That takes a walk of their
// page tables, so if a cheap upper bound is at most floor, it returns zero.
func (w *Watch) measure(floor int64) int64 {
	pids, _ := w.Tree()
	var processes []process
	var bound int64
	for _, pid := range pids {
		p, alive := w.inspect(pid)
		if alive {
			processes, bound = append(processes, p), bound+p.bound
		}
	}
	survey := w.shared.survey(processes)
	w.note(w.shared.release(survey))
	stored := tmpfsUse(w.Tmpfs) + w.shared.inFiles()
	unexplained := max(w.shared.hostGrowth()-stored, 0)
	outOfSight := min(w.shared.capacity(survey), unexplained)
	if stored+bound+outOfSight <= floor {
		return 0
	}
	private, resident := w.shares(processes)
	return stored + private + max(resident, outOfSight)
}

// shares adds up the processes' shares. If one gives up pages after it has been
// read, those that it had in common pass to the processes that are read later,
// so they are taken off its share. Those that it had to itself still count.
func (w *Watch) shares(processes []process) (private, shared int64) {
	parts := make([]share, len(processes))
	for i, p := range processes {
		parts[i] = p.share(&w.shared)
	}
	for i, part := range parts {
		var lost int64
		if p := processes[i]; i < len(parts)-1 {
			lost = max(p.bound-boundOf(read(p.dir+"/status")), 0)
		}
		private += part.private - min(lost, part.inherited)
		shared += max(part.shared-max(lost-part.private, 0), 0)
	}
	return private, shared
}

func tmpfsUse(tmpfs []int) (used int64) {
	for _, fd := range tmpfs {
		var fs unix.Statfs_t
		if unix.Fstatfs(fd, &fs) == nil {
			used += int64(fs.Blocks-fs.Bfree) * fs.Bsize
		}
	}
	return used
}

type process struct {
	pid int
	// dir is the entry in /proc of a thread that is still alive.
	dir string
	// bound is at least the process's share of memory.
	bound   int64
	threads int64
}

func (w *Watch) inspect(pid int) (p process, alive bool) {
	hasMemory := func(status []byte) bool { return bytes.Contains(status, []byte("\nRssAnon:")) }
	p = process{pid: pid, dir: procDir(pid)}
	status := read(p.dir + "/status")
	p.threads = field(status, "Threads")
	if !hasMemory(status) {
		// The first thread has exited, and the others may go on.
		for _, thread := range names(p.dir + "/task") {
			status = read(p.dir + "/task/" + thread + "/status")
			if hasMemory(status) {
				p.dir += "/task/" + thread
				break
			}
		}
	} else if sys.ShareMemory(pid, int(field(status, "PPid"))) && hasMemory(read(p.dir+"/status")) {
		// Between vfork and exec, a child's memory is its parent's. Two that have none compare equal too.
		return p, true
	}
	w.see(pid, status)
	p.bound = boundOf(status)
	return p, hasMemory(status)
}

func boundOf(status []byte) int64 {
	return kibibytes(status, "RssAnon", "RssShmem", "VmSwap", "VmPTE", "HugetlbPages")
}

// share is a process's part of the private pages that it maps, and of the
// shared ones that are not in a file which is counted whole.
type share struct {
	private, shared int64
	// inherited is at least the part of private that a fork left in other processes too.
	inherited int64
}

func (p process) share(counted *sharedMemory) share {
	if p.bound == 0 {
		return share{}
	}
	rollup, err := os.ReadFile(p.dir + "/smaps_rollup")
	if os.IsPermission(err) {
		return share{private: p.bound, inherited: p.bound} // It has made itself unreadable.
	}
	charged, mapped := kibibytes(rollup, "Pss_Anon", "SwapPss"), kibibytes(rollup, "Anonymous", "Swap")
	part := share{
		private: charged + kibibytes(rollup, "Private_Hugetlb") + kibibytes(read(p.dir+"/status"), "VmPTE"),
		// The others are charged at least as much for such a page as this process is.
		inherited: min(charged, max(mapped-charged, 0)),
	}
	if field(rollup, "Pss_Shmem") == 0 {
		return part
	}
	for _, m := range sharedMappings(p.dir + "/smaps") {
		if _, whole := counted.files[m.inode]; !whole {
			part.shared += m.resident
		}
	}
	return part
}
