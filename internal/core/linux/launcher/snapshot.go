//go:build linux && (amd64 || arm64)

package launcher

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

// snapshot tells whether a sandbox that was prepared ahead is still what
// preparing it now would give.
type snapshot struct {
	// alarms become ready when a mount of the host's or of the sandbox's
	// changes, or when the command's process dies.
	alarms []unix.PollFd
	tables []int
	paths  []string
	// files are what paths named. The sandbox's mounts and rules hold each
	// inode, so its number cannot pass to another file.
	files []identity
}

type identity struct{ device, inode uint64 }

// prepareAhead takes the snapshot first, so that no change falls between the two.
func (b *sandbox) prepareAhead(p *plan.Sandbox) {
	s := &snapshot{paths: hostPaths(p)}
	b.snapshot, s.files = s, identify(s.paths)
	watching := s.watchMounts("self")
	b.failure = b.prepare(p, nil)
	if b.failure != nil {
		return
	}
	s.alarms = append(s.alarms, unix.PollFd{Fd: int32(b.pidfd), Events: unix.POLLIN})
	if !watching || !s.watchMounts(strconv.Itoa(b.pid)) {
		b.failure = plan.Fail(plan.Setup, "the mounts cannot be watched")
	}
}

// hostPaths lists the files that a prepared sandbox has taken hold of.
func hostPaths(p *plan.Sandbox) []string {
	var paths []string
	for _, m := range p.Mounts {
		if m.Kind != plan.MountLink && m.Kind != plan.MountTmpfs && m.Kind != plan.MountTerminals {
			paths = append(paths, m.Path)
		}
	}
	for _, rule := range p.Landlock.Rules {
		paths = append(paths, rule.Path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func identify(paths []string) []identity {
	files := make([]identity, len(paths))
	for i, path := range paths {
		var stat unix.Stat_t
		_ = unix.Lstat(path, &stat) // A missing file has the zero identity.
		files[i] = identity{stat.Dev, stat.Ino}
	}
	return files
}

func (s *snapshot) watchMounts(process string) bool {
	fd, err := unix.Open("/proc/"+process+"/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		s.tables, s.alarms = append(s.tables, fd), append(s.alarms, unix.PollFd{Fd: int32(fd), Events: unix.POLLPRI})
	}
	return err == nil
}

func (s *snapshot) current() bool {
	same := slices.Equal(identify(s.paths), s.files)
	ready, err := unix.Poll(s.alarms, 0)
	return same && ready == 0 && err == nil
}

func (s *snapshot) close() {
	if s == nil {
		return
	}
	for _, fd := range s.tables {
		unix.Close(fd)
	}
}
