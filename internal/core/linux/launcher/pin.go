//go:build linux && (amd64 || arm64)

package launcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// pin holds open the file of each rule that lies on 9p. A rule belongs to an
// inode, and 9p makes a new one for each lookup of a name that nobody holds, so
// the rule would grant nothing. A file that is missed here only stays closed to the run.
func (b *sandbox) pin(rules []plan.PathRule) *plan.Failure {
	devices := ninePDevices()
	if len(devices) == 0 {
		return nil
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // It cannot fail.
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	for _, rule := range rules {
		fd, err := unix.Openat2(unix.AT_FDCWD, rule.Path, &how)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			return plan.Fail(plan.Setup, "hold %q open: %v", rule.Path, err)
		}
		if err != nil {
			continue // It exists only inside the run, or adding its rule fails too.
		}
		if !devices[deviceOf(fd)] {
			unix.Close(fd)
			continue
		}
		b.pinned.FDs = append(b.pinned.FDs, fd)
		// A new descriptor has the lowest free number, so this leaves half for the helper's other work.
		if uint64(fd) > limit.Cur/2 {
			return plan.Fail(plan.Setup, `hold %q open: each path granted on 9p takes a descriptor, and the limit of %d is too low (raise "ulimit -Hn")`, rule.Path, limit.Cur)
		}
	}
	return nil
}

// ninePDevices returns the device of each 9p mount, as "major:minor". It cannot
// ask statfs, which on 9p gives the type of the server's file system.
func ninePDevices() map[string]bool {
	// This list is short, where the mount table may be long.
	known, err := sys.ReadProc(unix.AT_FDCWD, "/proc/filesystems")
	if err == nil && !bytes.Contains(known, []byte("\t9p\n")) {
		return nil
	}
	table, _ := os.ReadFile("/proc/self/mountinfo") // Without it nothing is held, which grants less.
	devices := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		const device = 2
		if strings.Contains(line, " - 9p ") {
			devices[strings.Fields(line)[device]] = true
		}
	}
	return devices
}

func deviceOf(fd int) string {
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &stat) // No mount has the device 0:0.
	return fmt.Sprintf("%d:%d", stat.Dev_major, stat.Dev_minor)
}
