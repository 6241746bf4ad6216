//go:build linux && guest

package guest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

// inOwnedCgroup returns a user in a new group, who owns it and the one above.
func inOwnedCgroup(t *testing.T, above, own string) caller {
	write(t, cgroups+"/cgroup.subtree_control", "+memory +pids +cpu")
	parent, err := os.MkdirTemp(cgroups, "*"+above)
	must(t, err)
	must(t, os.Chmod(parent, 0o755))
	write(t, parent+"/cgroup.subtree_control", "+memory +pids +cpu")
	leaf := parent + "/" + own
	must(t, os.Mkdir(leaf, 0o755))
	for _, dir := range []string{parent, leaf} {
		for _, name := range []string{".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
			must(t, os.Chown(filepath.Join(dir, name), testenv.User, testenv.User))
		}
	}
	t.Cleanup(func() {
		left, _ := filepath.Glob(parent + "/confine-*") // The patterns are well formed.
		below, _ := filepath.Glob(leaf + "/confine-*")
		controllers := read(t, leaf+"/cgroup.subtree_control")
		if len(left)+len(below) > 0 || controllers != "" {
			t.Errorf("left behind: %v %v, and the controllers %q", left, below, controllers)
		}
	})
	return caller{testenv.User, leaf}
}

// share puts another program in the caller's group.
func (c caller) share(t *testing.T) {
	other := exec.Command("sleep", "600")
	must(t, other.Start())
	write(t, c.cgroup+"/cgroup.procs", fmt.Sprint(other.Process.Pid))
	t.Cleanup(func() {
		if got := read(t, c.cgroup+"/cgroup.procs"); got != fmt.Sprint(other.Process.Pid) {
			t.Errorf("the other program was moved: its group holds %q", got)
		}
		must(t, other.Process.Kill())
		_ = other.Wait() // It reports the kill.
	})
}

func TestARunStaysUnderTheCallersLimits(t *testing.T) {
	const byCgroup, bySampling = confine.MemoryCgroup, confine.MemorySampling
	for _, shape := range []struct {
		name, above, own string
		setting, value   string
		marked, shared   bool
		method           confine.MemoryMethod
		// beside says that the run may leave, as the caller's group has no limit.
		beside bool
	}{
		{name: "scope in an owned slice", above: ".slice", own: "a.scope", method: bySampling},
		{name: "group in an owned slice", above: ".slice", own: "a", shared: true, method: bySampling},
		{name: "delegated scope", above: ".slice", own: "a.scope", marked: true, method: byCgroup},
		{name: "shared delegated scope", above: ".slice", own: "a.scope", marked: true, shared: true, method: bySampling},
		{name: "scope of a user's systemd", above: ".service", own: "a.scope", method: bySampling},
		{name: "no limit", own: "a", shared: true, method: byCgroup, beside: true},
		{name: "memory alone", own: "a", setting: "memory.max", value: "500M", method: byCgroup},
		{name: "memory", own: "a", setting: "memory.max", value: "500M", shared: true, method: bySampling},
		{name: "pids", own: "a", setting: "pids.max", value: "100", shared: true, method: bySampling},
		{name: "cpu", own: "a", setting: "cpu.max", value: "95000 100000", shared: true, method: bySampling},
	} {
		t.Run(shape.name, func(t *testing.T) {
			c := inOwnedCgroup(t, shape.above, shape.own)
			if shape.setting != "" {
				write(t, c.cgroup+"/"+shape.setting, shape.value)
			}
			if shape.marked {
				must(t, unix.Setxattr(c.cgroup, "user.delegate", []byte("1"), 0))
			}
			if shape.shared {
				c.share(t)
			}
			// On namespace the path starts at the caller's group.
			for backend, own := range map[confine.Backend]string{
				confine.BackendNamespace: "",
				confine.BackendLandlock:  strings.TrimPrefix(c.cgroup, cgroups),
			} {
				res := c.run(t, "--backend", string(backend), "--max-memory", "1G", "--", "cat", "/proc/self/cgroup")
				group := strings.TrimSpace(string(res.Stdout))
				stayed := strings.HasPrefix(group+"/", "0::"+own+"/") && !strings.Contains(group, "..")
				if res.Status != confine.StatusOK || stayed == shape.beside || res.Usage.MemoryMethod != shape.method {
					t.Errorf("%s: %s by %s, in %q: %v", backend, res.Status, res.Usage.MemoryMethod, group, res.Reason)
				}
			}
		})
	}
}

func TestTheLowerMemoryLimitEndsTheRun(t *testing.T) {
	for _, backend := range backends {
		c := inOwnedCgroup(t, ".slice", "a.scope")
		must(t, unix.Setxattr(c.cgroup, "user.delegate", []byte("1"), 0))
		write(t, c.cgroup+"/memory.max", "128M")
		fill := func(limit, size string) confine.Result {
			return c.run(t, "--backend", string(backend), "--max-memory", limit, "--", "dd", "if=/dev/zero", "of=/dev/null", "count=1", "bs="+size)
		}
		if res := fill("1G", "8M"); res.Status != confine.StatusOK {
			t.Errorf("%s, under both limits: %s, %v", backend, res.Status, res.Reason)
		}
		if res := fill("32M", "64M"); res.Status != confine.StatusBlocked {
			t.Errorf("%s, over the run's limit: %s, %v", backend, res.Status, res.Reason)
		}
		// The run never reaches its own limit, so nothing may blame that.
		res := fill("1G", "256M")
		if res.Status == confine.StatusOK || len(res.Denials) != 0 || res.Usage.PeakMemoryBytes > 128<<20 {
			t.Errorf("%s, over the caller's limit: %s at %d bytes, %v", backend, res.Status, res.Usage.PeakMemoryBytes, res.Denials)
		}
	}
}
