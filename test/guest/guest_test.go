//go:build linux && guest

// Package guest holds the tests that change cgroups and kernel settings. They
// run only in the throwaway machine that .ci/guest boots.
package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/conformance"
	"github.com/confine/confine/internal/doctor"
	"github.com/confine/confine/internal/testenv"
)

const cgroups = "/sys/fs/cgroup"

var backends = []confine.Backend{confine.BackendNamespace, confine.BackendLandlock}

func TestMain(m *testing.M) {
	if options, err := os.ReadFile("/proc/cmdline"); err != nil || !slices.Contains(strings.Fields(string(options)), "confine.guest") {
		fmt.Println("these tests change the machine, and run only under .ci/guest")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return strings.TrimSpace(string(text))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

// A caller is who runs confine, and from which cgroup.
type caller struct {
	uid    int
	cgroup string
}

func (c caller) ask(t *testing.T, into any, args ...string) int {
	t.Helper()
	cmd := exec.Command(testenv.Binary(t), args...)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = testenv.TempDir(t), os.Stderr, &syscall.SysProcAttr{}
	must(t, os.Chown(cmd.Dir, c.uid, c.uid))
	if c.uid != 0 {
		testenv.Become(cmd)
	}
	if c.cgroup != "" {
		// The shell waits to be moved, and then becomes confine.
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `read -r moved; exec "$@"`, "sh"}, cmd.Args...)
	}
	proceed, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	if c.cgroup != "" {
		write(t, c.cgroup+"/cgroup.procs", fmt.Sprint(cmd.Process.Pid))
	}
	must(t, proceed.Close())
	must(t, json.NewDecoder(out).Decode(into))
	_ = cmd.Wait() // The status is returned.
	return cmd.ProcessState.ExitCode()
}

func (c caller) run(t *testing.T, args ...string) (res confine.Result) {
	t.Helper()
	c.ask(t, &res, append([]string{"run", "--json"}, args...)...)
	return res
}

// inCgroup returns a caller in a leaf of a new cgroup, as systemd arranges a unit.
func inCgroup(t *testing.T, uid int, delegated bool) caller {
	write(t, cgroups+"/cgroup.subtree_control", "+memory +pids +cpu")
	unit, err := os.MkdirTemp(cgroups, "unit")
	must(t, err)
	must(t, os.Chmod(unit, 0o755))
	leaf := unit + "/caller"
	must(t, os.Mkdir(leaf, 0o755))
	if delegated && uid == 0 {
		must(t, unix.Setxattr(unit, "trusted.delegate", []byte("1"), 0))
	} else if delegated {
		for _, dir := range []string{unit, leaf} {
			for _, name := range []string{".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
				must(t, os.Chown(filepath.Join(dir, name), uid, uid))
			}
		}
	}
	t.Cleanup(func() {
		left, err := filepath.Glob(unit + "/*/cgroup.procs")
		below, _ := filepath.Glob(leaf + "/*/cgroup.procs") // The pattern is as good as the first.
		if err != nil || len(left)+len(below) != 1 {
			t.Errorf("cgroups were left behind: %v %v (%v)", left, below, err)
		}
		if controllers := read(t, unit+"/cgroup.subtree_control"); !delegated && controllers != "" {
			t.Errorf("a cgroup that was not delegated now has the controllers %q", controllers)
		}
	})
	return caller{uid, leaf}
}

type checkup struct {
	Backend      confine.Backend
	Backends     []struct{ Findings []doctor.Finding }
	Verification json.RawMessage
}

// TestConformance gives the user a delegated cgroup and root none, so that the
// limits are tried by both methods.
func TestConformance(t *testing.T) {
	for uid, method := range map[int]confine.MemoryMethod{0: confine.MemorySampling, testenv.User: confine.MemoryCgroup} {
		for _, backend := range backends {
			name := fmt.Sprint(backend, "-guest-", uid)
			t.Run(name, func(t *testing.T) {
				var found checkup
				status := inCgroup(t, uid, uid != 0).ask(t, &found, "doctor", "--verify", "--json", "--backend", string(backend))
				write(t, "/reports/"+name+".json", string(found.Verification))
				var report conformance.Report
				must(t, json.Unmarshal(found.Verification, &report))
				if status != 0 || !report.Passed() {
					t.Errorf("exit %d: %s", status, report.Unavailable)
				}
				for _, o := range report.Cases {
					switch {
					case o.Verdict == conformance.Failed,
						o.Verdict == conformance.Skipped && report.Unavailable == "",
						o.Topic() == "limits" && o.Verdict != conformance.Held,
						o.Name == "limits/memory" && o.Detail != "by "+string(method):
						t.Errorf("%s %s: %s", o.Name, o.Verdict, o.Detail)
					}
				}
				t.Logf("%s: %s", report.System, report.Tally())
			})
		}
	}
}

func TestTheCommandUsesOnlyADelegatedCgroup(t *testing.T) {
	for _, uid := range []int{0, testenv.User} {
		for delegated, method := range map[bool]confine.MemoryMethod{true: confine.MemoryCgroup, false: confine.MemorySampling} {
			for _, backend := range backends {
				t.Run(fmt.Sprintf("%s-uid-%d-%s", backend, uid, method), func(t *testing.T) {
					c := inCgroup(t, uid, delegated)
					for size, want := range map[string]confine.Status{"4M": confine.StatusOK, "128M": confine.StatusBlocked} {
						// dd keeps its one block while it waits for a reader.
						res := c.run(t, "--backend", string(backend), "--max-memory", "48M", "--", "sh", "-c",
							`dd if=/dev/zero bs=$0 count=1 | { head -c 1; sleep 1; } >/dev/null`, size)
						if res.Status != want || res.Usage.MemoryMethod != method {
							t.Errorf("%s: got %s by %s, denials %v, reason %v", size, res.Status, res.Usage.MemoryMethod, res.Denials, res.Reason)
						}
					}
				})
			}
		}
	}
}

// Overlays in a user namespace have changed from kernel to kernel.
func TestAnOverlayLeavesTheRootAlone(t *testing.T) {
	for _, uid := range []int{0, testenv.User} {
		root, parent := testenv.TempDir(t), testenv.TempDir(t)
		write(t, root+"/edited", "old")
		write(t, root+"/removed", "old")
		for _, path := range []string{root, root + "/edited", root + "/removed", parent} {
			must(t, os.Chown(path, uid, uid))
		}
		c := caller{uid: uid}
		inLayer := func(script string) confine.Result {
			return c.run(t, "--root", root, "--overlay", parent+"/layer", "--", "sh", "-ec", script)
		}
		inLayer("echo new >edited; rm removed")
		if res := inLayer("ls; cat edited"); string(res.Stdout) != "edited\nnew\n" {
			t.Errorf("uid %d: the next run saw %q: %s, %v", uid, res.Stdout, res.Status, res.Reason)
		}
		if read(t, root+"/edited")+read(t, root+"/removed") != "oldold" {
			t.Errorf("uid %d: the root changed", uid)
		}
	}
}

func set(t *testing.T, setting, value string) {
	path := "/proc/sys/" + setting
	before := read(t, path)
	write(t, path, value)
	t.Cleanup(func() { write(t, path, before) })
}

func TestRootCannotChangeTheKernelsSettings(t *testing.T) {
	const memory, cgroupDepth = "/proc/sys/vm/swappiness", cgroups + "/cgroup.max.depth"
	for _, path := range []string{memory, cgroupDepth, "/sys/kernel/mm/transparent_hugepage/khugepaged/pages_to_scan"} {
		before := read(t, path)
		for _, backend := range backends {
			res := caller{}.run(t, "--backend", string(backend), "--", "sh", "-c", `echo 41 >"$0"`, path)
			if read(t, path) != before || res.Status != confine.StatusBlocked {
				t.Errorf("%s, %s: status %s, value %s", backend, path, res.Status, read(t, path))
			}
		}
		write(t, path, "41")
		if read(t, path) != "41" {
			t.Errorf("%s: the control had no effect", path)
		}
		write(t, path, before)
	}
}

func (c caller) wantDiagnosis(t *testing.T, backend confine.Backend, causes ...doctor.Cause) {
	t.Helper()
	var found checkup
	status := c.ask(t, &found, "doctor", "--json")
	var got []doctor.Cause
	for _, b := range found.Backends {
		for _, finding := range b.Findings {
			got = append(got, finding.Cause)
		}
	}
	if found.Backend != backend || !slices.Equal(got, causes) || (status == 0) == (backend == confine.BackendDisabled) {
		t.Errorf("uid %d: exit %d with %s and %+v, want %s and %v", c.uid, status, found.Backend, found.Backends, backend, causes)
	}
	res := c.run(t, "--", "true")
	if res.Backend != backend || res.Started == (backend == confine.BackendDisabled) {
		t.Errorf("uid %d: a run used %s: %s, %v", c.uid, res.Backend, res.Status, res.Reason)
	}
}

func TestDoctorNamesTheSetting(t *testing.T) {
	root, user := caller{}, caller{uid: testenv.User}
	user.wantDiagnosis(t, confine.BackendNamespace)
	t.Run("quota", func(t *testing.T) {
		set(t, "user/max_user_namespaces", "0")
		user.wantDiagnosis(t, confine.BackendLandlock, doctor.CauseQuota)
		root.wantDiagnosis(t, confine.BackendNamespace)
	})
	t.Run("switch", func(t *testing.T) {
		set(t, "kernel/unprivileged_userns_clone", "0")
		user.wantDiagnosis(t, confine.BackendLandlock, doctor.CauseUserNS)
	})
	t.Run("yama-1", func(t *testing.T) {
		set(t, "kernel/yama/ptrace_scope", "1")
		user.wantDiagnosis(t, confine.BackendNamespace)
		for _, backend := range backends {
			res := user.run(t, "--backend", string(backend), "--", "sh", "-c", `: >f; chmod 600 f; (sh -c ': >/tmp/escaped' &) ; sleep 1; stat -c %a f`)
			if string(res.Stdout) != "600\n" || len(res.Denials) != 1 || res.Denials[0].Target != "/tmp/escaped" {
				t.Errorf("%s: %s, %q, %q, %v", backend, res.Status, res.Stdout, res.Stderr, res.Denials)
			}
		}
	})
}
