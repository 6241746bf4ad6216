//go:build linux && (amd64 || arm64)

package launcher_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestMain(m *testing.M) { os.Exit(testenv.MainAlsoAsUser(m)) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// waiting returns the descendants of this process that have root mounted, and have given up their capabilities.
func waiting(root string) (found []int) {
	for pids := []string{strconv.Itoa(os.Getpid())}; len(pids) > 0; pids = pids[1:] {
		mounts, _ := os.ReadFile("/proc/" + pids[0] + "/mountinfo")
		status, _ := os.ReadFile("/proc/" + pids[0] + "/status")
		if strings.Contains(string(mounts), " "+root+" ") && strings.Contains(string(status), "CapPrm:\t0000000000000000") {
			pid, _ := strconv.Atoi(pids[0])
			found = append(found, pid)
		}
		lists, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			pids = append(pids, strings.Fields(string(children))...)
		}
	}
	return found
}

// prepared repeats a policy until a sandbox waits for it, and returns a way to use that sandbox.
func prepared(t *testing.T, root string, policy confine.Policy) (run func(script string) confine.Result, pid int) {
	t.Helper()
	needs.Backend(t, confine.BackendNamespace)
	run = func(script string) confine.Result {
		return confine.Run(t.Context(), confine.Command{Args: []string{"sh", "-c", script}, Root: root, Policy: policy, Env: []string{"SCRIPT=" + script}})
	}
	for range 3 {
		run(": > /dev/shm/left")
	}
	for range 400 {
		if pids := waiting(root); len(pids) == 1 {
			time.Sleep(20 * time.Millisecond)
			return run, pids[0]
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("no sandbox was prepared ahead")
	return nil, 0
}

func TestAPreparedSandboxServesOneRunAndKeepsNothingOfAnother(t *testing.T) {
	root, outside := testenv.TempDir(t), testenv.TempDir(t)
	run, pid := prepared(t, root, confine.Policy{})
	space, err := os.Readlink("/proc/" + strconv.Itoa(pid) + "/ns/pid")
	must(t, err)
	script := `readlink /proc/self/ns/pid; ls /dev/shm; echo "$SCRIPT"; touch ` + outside + "/x"
	if res := run(script); string(res.Stdout) != space+"\n"+script+"\n" || res.Status != confine.StatusBlocked {
		t.Errorf("%s, %q", res.Status, res.Stdout)
	}
	if _, err := os.Stat(outside + "/x"); err == nil || unix.Kill(pid, 0) == nil {
		t.Error("the write got through, or the process outlived its run")
	}
}

func TestAPreparedSandboxIsDroppedWhenItsFilesChange(t *testing.T) {
	top := testenv.TempDir(t)
	root, secret := top+"/root", top+"/secret"
	must(t, os.Mkdir(root, 0o755), os.WriteFile(secret, []byte("secret"), 0o600))
	for name, change := range map[string]func(pid int){
		"the root is moved aside": func(int) { must(t, os.Rename(root, top+"/aside"), os.Mkdir(root, 0o755)) },
		"the root is made anew":   func(int) { must(t, os.RemoveAll(root), os.Mkdir(root, 0o755)) },
		"a hidden file is replaced": func(int) {
			must(t, os.WriteFile(top+"/new", []byte("secret"), 0o600), os.Rename(top+"/new", secret))
		},
		"a hidden file is linked again": func(int) {
			must(t, os.Link(secret, top+"/kept"), os.Remove(secret), os.Rename(top+"/kept", secret))
		},
		"its process is killed": func(pid int) {
			must(t, unix.Kill(pid, unix.SIGKILL))
			time.Sleep(200 * time.Millisecond)
		},
	} {
		run, pid := prepared(t, root, confine.Policy{Hide: []string{secret}})
		change(pid)
		res := run(`: > "$ROOT/marker"; cat ` + secret)
		if err := os.Remove(root + "/marker"); err != nil || len(res.Stdout) > 0 || res.Status != confine.StatusBlocked {
			t.Errorf("%s: %s, %q, %v", name, res.Status, res.Stdout, err)
		}
	}
}

func TestAPreparedSandboxShowsALaterMount(t *testing.T) {
	const inside = "CONFINE_TEST_OWN_MOUNTS"
	if os.Getenv(inside) == "" {
		needs.Backend(t, confine.BackendNamespace)
		self, err := os.Executable()
		must(t, err)
		cmd := exec.Command(self, "-test.v", "-test.run=^"+t.Name()+"$", "-test.bench=^$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), inside+"=1"), &syscall.SysProcAttr{
			Unshareflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	later := testenv.TempDir(t)
	run, _ := prepared(t, testenv.TempDir(t), confine.Policy{})
	must(t, unix.Mount("tmpfs", later, "tmpfs", 0, "size=1m"), os.WriteFile(later+"/file", []byte("mounted"), 0o644))
	defer func() { must(t, unix.Unmount(later, unix.MNT_DETACH)) }()
	if res := run("cat " + later + "/file"); string(res.Stdout) != "mounted" {
		t.Errorf("%s, %s", res.Status, res.Stderr)
	}
}
