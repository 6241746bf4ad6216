//go:build linux && (amd64 || arm64)

package meter

import (
	"bufio"
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/sys"
)

// measure returns the memory that the host cannot reclaim from a tree: private
// and shared anonymous pages, swap, and the contents of memory files and of its
// own tmpfs. A page that processes share counts once. That takes a walk of their
// page tables, so if a cheap upper bound is at most floor, it returns the bound.
//
// Shared memory that its writers have left is in no page table. It is taken to be
// the size of its mappings, or hostGrowth, the rise in the host's shared memory, if that is less.
func measure(pids, tmpfs []int, hostGrowth, floor int64) int64 {
	var stored int64
	for _, fd := range tmpfs {
		var fs unix.Statfs_t
		if unix.Fstatfs(fd, &fs) == nil {
			stored += int64(fs.Blocks-fs.Bfree) * fs.Bsize
		}
	}
	memfds := map[uint64]int64{}
	var processes []process
	var bound int64
	for _, pid := range pids {
		if p, ok := inspect(pid); ok {
			p.findMemfds(memfds)
			processes, bound = append(processes, p), bound+p.bound
		}
	}
	for _, size := range memfds {
		stored += size
	}
	unexplained := max(hostGrowth-stored, 0)
	if stored+bound+unexplained <= floor {
		return stored + bound
	}
	shared := sharedMemory{counted: memfds, sizes: map[uint64]int64{}}
	for _, p := range processes {
		stored += p.share(&shared, unexplained > 1<<20)
	}
	var mapped int64
	for _, size := range shared.sizes {
		mapped += size
	}
	return stored + max(shared.resident, min(mapped, unexplained))
}

// hostShared is all the shared memory of the machine.
func hostShared() int64 { return kibibytes(read("/proc/meminfo"), "Shmem") }

// sharedMemory adds up a tree's shared anonymous mappings, less the files in counted.
type sharedMemory struct {
	counted, sizes map[uint64]int64
	resident       int64
}

type process struct {
	// dir is the entry in /proc of a thread that is still alive.
	dir   string
	bound int64
}

func inspect(pid int) (process, bool) {
	dir := "/proc/" + strconv.Itoa(pid)
	status := read(dir + "/status")
	if !bytes.Contains(status, []byte("\nRssAnon:")) {
		// The first thread has exited, and the others may go on.
		for _, thread := range names(dir + "/task") {
			if status = read(dir + "/task/" + thread + "/status"); bytes.Contains(status, []byte("\nRssAnon:")) {
				dir += "/task/" + thread
				break
			}
		}
	} else if sys.ShareMemory(pid, int(field(status, "PPid"))) && bytes.Contains(read(dir+"/status"), []byte("\nRssAnon:")) {
		// Between vfork and exec, a child's memory is its parent's. Two that have none compare equal too.
		return process{dir: dir}, true
	}
	return process{dir, kibibytes(status, "RssAnon", "RssShmem", "VmSwap", "VmPTE", "HugetlbPages")}, status != nil
}

func (p process) findMemfds(sizes map[uint64]int64) {
	for _, fd := range names(p.dir + "/fd") {
		var stat unix.Stat_t
		entry := p.dir + "/fd/" + fd
		if link, _ := os.Readlink(entry); strings.HasPrefix(link, "/memfd:") && unix.Stat(entry, &stat) == nil {
			sizes[stat.Ino] = stat.Blocks * 512
		}
	}
}

// share is the process's part of the private pages that it maps. It adds the rest to shared.
func (p process) share(shared *sharedMemory, evenIfUntouched bool) int64 {
	if p.bound == 0 {
		return 0
	}
	rollup, err := os.ReadFile(p.dir + "/smaps_rollup")
	if os.IsPermission(err) {
		return p.bound // It has made itself unreadable.
	}
	total := kibibytes(rollup, "Pss_Anon", "SwapPss", "Private_Hugetlb") + kibibytes(read(p.dir+"/status"), "VmPTE")
	if evenIfUntouched || field(rollup, "Pss_Shmem") > 0 {
		shared.add(p)
	}
	return total
}

func (s *sharedMemory) add(p process) {
	const inode, name = 4, 5
	file, err := os.Open(p.dir + "/smaps")
	if err != nil {
		return
	}
	defer file.Close()
	var id uint64
	counts := false
	for lines := bufio.NewScanner(file); lines.Scan(); {
		switch words := bytes.Fields(lines.Bytes()); {
		case len(words) > inode && !bytes.HasSuffix(words[0], []byte(":")):
			id = uint64(number(words[inode]))
			_, counted := s.counted[id]
			counts = len(words) > name && !counted && isSharedAnonymous(string(words[name]))
		case !counts || len(words) < 2:
		case string(words[0]) == "Size:":
			s.sizes[id] = max(s.sizes[id], number(words[1])<<10)
		case string(words[0]) == "Pss:":
			s.resident += number(words[1]) << 10
		}
	}
}

func isSharedAnonymous(name string) bool {
	return name == "/dev/zero" || strings.HasPrefix(name, "/memfd:") || strings.HasPrefix(name, "/SYSV") || strings.HasPrefix(name, "[anon_shmem:")
}

// read and names return nothing for a process that is gone.
func read(name string) []byte {
	text, _ := os.ReadFile(name)
	return text
}

func names(folder string) []string {
	dir, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer dir.Close()
	found, _ := dir.Readdirnames(-1)
	return found
}

// field returns the number after a key, which is not on the first line.
func field(text []byte, key string) int64 {
	_, rest, _ := bytes.Cut(text, []byte("\n"+key+":"))
	return number(bytes.TrimLeft(rest, " \t"))
}

func kibibytes(text []byte, keys ...string) (total int64) {
	for _, key := range keys {
		total += field(text, key) << 10
	}
	return total
}

// number reads the digits at the start of text.
func number(text []byte) (n int64) {
	for i := 0; i < len(text) && '0' <= text[i] && text[i] <= '9'; i++ {
		n = 10*n + int64(text[i]-'0')
	}
	return n
}
