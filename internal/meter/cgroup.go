//go:build linux && (amd64 || arm64)

package meter

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount  = "/sys/fs/cgroup"
	cgroupPrefix = "confine-"
)

// Cgroup is a version 2 control group made for one run.
type Cgroup struct {
	dir string
}

// Enclose moves a process into a new control group with a memory limit. It
// returns nil, having changed no limit, unless a group is delegated to the caller.
func Enclose(pid int, memory int64) *Cgroup {
	_, own, found := strings.Cut("\n"+string(read("/proc/self/cgroup")), "\n0::")
	if own, _, _ = strings.Cut(own, "\n"); !found || strings.Contains(own, "/..") {
		return nil
	}
	// A group with processes in it cannot have limited children, so the parent comes second.
	for _, parent := range []string{filepath.Join(cgroupMount, own), filepath.Join(cgroupMount, filepath.Dir(own))} {
		if !delegated(parent) || !limitsMemory(parent) {
			continue
		}
		removeAbandoned(parent)
		dir, err := os.MkdirTemp(parent, cgroupPrefix)
		if err != nil {
			continue
		}
		c := &Cgroup{dir}
		swap := c.set("memory.swap.max", 0)
		if errors.Is(swap, os.ErrNotExist) && field(read("/proc/meminfo"), "SwapTotal") == 0 {
			swap = nil
		}
		if errors.Join(swap, c.set("memory.max", memory), c.set("memory.oom.group", 1)) == nil && c.set("cgroup.procs", int64(pid)) == nil {
			return c
		}
		c.Remove()
	}
	return nil
}

// delegated does not take being root for delegation.
func delegated(dir string) bool {
	var fs unix.Statfs_t
	var stat unix.Stat_t
	if unix.Statfs(dir, &fs) != nil || fs.Type != unix.CGROUP2_SUPER_MAGIC || unix.Stat(dir, &stat) != nil {
		return false
	}
	return stat.Uid != 0 && int(stat.Uid) == os.Geteuid() || slices.ContainsFunc([]string{"user.delegate", "trusted.delegate"}, func(name string) bool {
		var value [1]byte
		_, err := unix.Getxattr(dir, name, value[:])
		return err == nil && value[0] == '1'
	})
}

func limitsMemory(dir string) bool {
	control := filepath.Join(dir, "cgroup.subtree_control")
	return bytes.Contains(read(control), []byte("memory")) || write(control, "+memory") == nil
}

// removeAbandoned removes the groups of callers that were killed. The kernel
// refuses to remove one that is in use.
func removeAbandoned(parent string) {
	for _, name := range names(parent) {
		dir := filepath.Join(parent, name)
		if !strings.HasPrefix(name, cgroupPrefix) {
			continue
		}
		if info, err := os.Lstat(dir); err == nil && time.Since(info.ModTime()) > time.Minute {
			(&Cgroup{dir}).Remove()
		}
	}
}

func write(name, text string) error {
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

func (c *Cgroup) set(name string, value int64) error {
	return write(filepath.Join(c.dir, name), strconv.FormatInt(value, 10))
}

// Usage returns the group's peak memory, which is zero before Linux 5.19, and
// whether the limit killed the run.
func (c *Cgroup) Usage() (peak int64, exceeded bool) {
	_, kills, _ := bytes.Cut(read(filepath.Join(c.dir, "memory.events")), []byte("\noom_kill "))
	return number(read(filepath.Join(c.dir, "memory.peak"))), number(kills) > 0
}

// Remove removes the group.
func (c *Cgroup) Remove() {
	_ = unix.Rmdir(c.dir) // A later run removes what this leaves.
}
