//go:build linux && (amd64 || arm64)

package meter

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

type inode uint64

// survey is what keeps shared memory alive in a tree, as far as /proc shows it.
type survey struct {
	open map[inode]bool
	// mapped is how far into each object a mapping reaches.
	mapped map[inode]int64
	// opaque says that a process has made itself unreadable.
	opaque bool
	// inFlight says that a socket holds descriptors that nobody has received yet.
	inFlight bool
}

func (s *sharedMemory) survey(processes []process) *survey {
	found := &survey{open: map[inode]bool{}, mapped: map[inode]int64{}}
	if s.traced && !s.madeFiles && s.requested == 0 {
		return found
	}
	for _, p := range processes {
		for _, dir := range p.descriptorTables() {
			s.surveyTable(dir, found)
		}
		for _, m := range sharedMappings(p.dir + "/maps") {
			found.mapped[m.inode] = max(found.mapped[m.inode], m.reach)
		}
	}
	return found
}

// descriptorTables returns the entry in /proc of each thread that may have descriptors of its own.
func (p process) descriptorTables() []string {
	if p.threads == 1 {
		return []string{p.dir}
	}
	var dirs []string
	tasks, previous := procDir(p.pid)+"/task/", 0
	for _, name := range names(tasks) {
		thread := int(number([]byte(name)))
		if previous == 0 || !sys.ShareDescriptors(previous, thread) {
			dirs = append(dirs, tasks+name)
		}
		previous = thread
	}
	return dirs
}

func (s *sharedMemory) surveyTable(dir string, found *survey) {
	refused := errors.Is(unix.Access(dir+"/fd", unix.R_OK), unix.EACCES)
	for _, fd := range names(dir + "/fd") {
		link, err := os.Readlink(dir + "/fd/" + fd)
		switch {
		case errors.Is(err, unix.EACCES): // Root can list them even without the right to trace.
			refused = true
		case strings.HasPrefix(link, "/memfd:"):
			found.open[s.hold(dir+"/fd/"+fd)] = true
		case strings.HasPrefix(link, "socket:") && len(s.files) > 0 && !found.inFlight:
			found.inFlight = field(read(dir+"/fdinfo/"+fd), "scm_fds") > 0
		}
	}
	// A thread that is exiting is unreadable too, and has no memory left.
	if refused && field(read(dir+"/status"), "VmSize") > 0 {
		found.opaque = true
	}
}

// mapping is a mapping of shared memory that is in no file system.
type mapping struct {
	inode           inode
	reach, resident int64
}

// sharedMappings reads a maps or an smaps file. Only the second says what is resident.
func sharedMappings(name string) (list []mapping) {
	const span, offset, id, path = 0, 2, 4, 5
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	counts := false
	for lines := bufio.NewScanner(file); lines.Scan(); {
		words := bytes.Fields(lines.Bytes())
		switch {
		case len(words) > id && !bytes.HasSuffix(words[0], []byte(":")):
			counts = len(words) > path && isSharedAnonymous(string(words[path]))
			if counts {
				start, end, _ := bytes.Cut(words[span], []byte("-"))
				list = append(list, mapping{inode: inode(number(words[id])), reach: hex(words[offset]) + hex(end) - hex(start)})
			}
		case counts && len(words) > 1 && string(words[0]) == "Pss:":
			list[len(list)-1].resident = number(words[1]) << 10
		}
	}
	return list
}

func hex(digits []byte) int64 {
	n, _ := strconv.ParseInt(string(digits), 16, 64) // The kernel wrote them.
	return n
}

func isSharedAnonymous(name string) bool {
	return name == "/dev/zero" || strings.HasPrefix(name, "/memfd:") || strings.HasPrefix(name, "/SYSV") || strings.HasPrefix(name, "[anon_shmem:")
}
