//go:build linux && (amd64 || arm64)

package meter

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ownGroup returns the folder of this process's group. In a cgroup namespace the
// mount may show another part of the tree, so the folder must list the process.
func ownGroup() (dir string, found bool) {
	_, own, found := strings.Cut("\n"+string(read("/proc/self/cgroup")), "\n0::")
	own, _, _ = strings.Cut(own, "\n")
	dir = filepath.Join(cgroupMount, own)
	return dir, found && !strings.Contains(own, "/..") && slices.Contains(members(dir), strconv.Itoa(os.Getpid()))
}

func members(dir string) []string {
	return strings.Fields(string(read(filepath.Join(dir, "cgroup.procs"))))
}

// inside makes a group in parent.
func inside(parent string) *Cgroup {
	if !delegated(parent) || !limitsMemory(parent) {
		return nil
	}
	removeAbandoned(parent)
	dir, err := os.MkdirTemp(parent, cgroupPrefix)
	if err != nil {
		return nil
	}
	return &Cgroup{dir: dir}
}

// beside makes a sibling of the caller's group, if the run loses nothing by
// leaving that. A unit is never left: systemd may limit it later, or by BPF.
func beside(own string) *Cgroup {
	if isUnit(own) {
		return nil
	}
	c := inside(filepath.Dir(own))
	if c != nil && !sameSettings(own, c.dir) {
		c.Remove()
		return nil
	}
	return c
}

// sameSettings compares every file that can be set, so that a controller that
// is newer than this code counts too.
func sameSettings(own, fresh string) bool {
	files := names(own)
	for _, name := range files {
		info, err := os.Lstat(filepath.Join(own, name))
		if err != nil {
			return false
		}
		const readWrite = 0o600
		isState := slices.Contains([]string{".procs", ".threads", ".pressure", ".peak"}, filepath.Ext(name))
		if info.IsDir() || info.Mode()&readWrite != readWrite || isState {
			continue
		}
		ours, err := os.ReadFile(filepath.Join(own, name))
		if err != nil || !bytes.Equal(ours, read(filepath.Join(fresh, name))) {
			return false
		}
	}
	return len(files) > 0
}

// insideVacated makes a group in the caller's, after moving the helper out of
// the way. It moves no other program, so the helper must have the group to itself.
func insideVacated(own string) *Cgroup {
	if !delegated(own) || slices.ContainsFunc(members(own), isStranger) {
		return nil
	}
	aside := filepath.Join(own, helperGroup)
	if os.Mkdir(aside, 0o755) != nil {
		return nil
	}
	moveAll(own, aside)
	c := inside(own)
	if c == nil {
		reoccupy(own)
		return nil
	}
	c.vacated = own
	return c
}

// isStranger says that a process is neither this one nor its descendant.
func isStranger(pid string) bool {
	for self := strconv.Itoa(os.Getpid()); pid != self; {
		if pid == "0" {
			return true
		}
		pid = strconv.FormatInt(field(read("/proc/"+pid+"/status"), "PPid"), 10)
	}
	return false
}

func moveAll(from, to string) {
	for _, pid := range members(from) {
		if !isStranger(pid) {
			_ = write(filepath.Join(to, "cgroup.procs"), pid) // One that stays makes the next step fail.
		}
	}
}

// reoccupy leaves the caller's group as it was found, able to take processes.
func reoccupy(own string) {
	aside := filepath.Join(own, helperGroup)
	// If either fails the helper stays where it is, under the same limits.
	_ = write(filepath.Join(own, "cgroup.subtree_control"), "-memory")
	moveAll(aside, own)
	_ = unix.Rmdir(aside)
}

func isUnit(dir string) bool {
	return slices.Contains([]string{".slice", ".scope", ".service"}, filepath.Ext(dir))
}

// delegated does not take being root for delegation. Nor does it take owning a
// unit of the user's own systemd, which may switch its controllers off in mid-run.
func delegated(dir string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Type != unix.CGROUP2_SUPER_MAGIC || filepath.Ext(dir) == ".slice" {
		return false
	}
	managed := isUnit(dir) && owned(filepath.Dir(dir))
	return marked(dir, "user.delegate") || marked(dir, "trusted.delegate") || owned(dir) && !managed
}

func owned(dir string) bool {
	var stat unix.Stat_t
	return unix.Stat(dir, &stat) == nil && stat.Uid != 0 && int(stat.Uid) == os.Geteuid()
}

func marked(dir, attribute string) bool {
	var value [1]byte
	_, err := unix.Getxattr(dir, attribute, value[:])
	return err == nil && value[0] == '1'
}

func limitsMemory(dir string) bool {
	control := filepath.Join(dir, "cgroup.subtree_control")
	return bytes.Contains(read(control), []byte("memory")) || write(control, "+memory") == nil
}
