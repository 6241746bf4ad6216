//go:build linux && (amd64 || arm64)

package meter

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	cgroupMount  = "/sys/fs/cgroup"
	cgroupPrefix = "confine-"
	// helperGroup holds the helper while the group that it came from has children.
	helperGroup = cgroupPrefix + "helper"
)

// Cgroup is a version 2 control group made for one run.
type Cgroup struct {
	dir string
	// vacated is the caller's group, if the helper had to move to one inside it.
	vacated string
}

// Enclose moves a process into a new control group with a memory limit, where
// every limit on the caller still applies. It returns nil, having changed no
// limit, unless a group is delegated to the caller and has such a place.
func Enclose(pid int, memory int64) *Cgroup {
	own, found := ownGroup()
	if !found || strings.HasPrefix(filepath.Base(own), cgroupPrefix) {
		return nil
	}
	// A group with processes in it cannot have limited children, unless it is the root.
	for _, place := range []func(own string) *Cgroup{inside, beside, insideVacated} {
		c := place(own)
		if c == nil {
			continue
		}
		if c.limit(memory) == nil && c.set("cgroup.procs", int64(pid)) == nil {
			return c
		}
		c.Remove()
	}
	return nil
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
			(&Cgroup{dir: dir}).Remove()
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

func (c *Cgroup) limit(memory int64) error {
	swap := c.set("memory.swap.max", 0)
	if errors.Is(swap, os.ErrNotExist) && field(read("/proc/meminfo"), "SwapTotal") == 0 {
		swap = nil
	}
	return errors.Join(swap, c.set("memory.max", memory), c.set("memory.oom.group", 1))
}

// Usage returns the group's peak memory, which is zero before Linux 5.19, and
// whether its own limit killed the run. A kill for a limit further up is not that.
func (c *Cgroup) Usage() (peak int64, exceeded bool) {
	events := read(filepath.Join(c.dir, "memory.events"))
	_, reached, _ := bytes.Cut(events, []byte("\noom "))
	_, kills, _ := bytes.Cut(events, []byte("\noom_kill "))
	return number(read(filepath.Join(c.dir, "memory.peak"))), number(reached) > 0 && number(kills) > 0
}

// Remove removes the group.
func (c *Cgroup) Remove() {
	_ = unix.Rmdir(c.dir) // A later run removes what this leaves.
	if c.vacated != "" {
		reoccupy(c.vacated)
	}
}
