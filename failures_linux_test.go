package confine_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestAnEndDuringSetUpIsReportedAsWhatItIs(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		cmd := shell(t, backend, "exec sleep 60")
		// The pause closes in on the moment at which the command starts.
		pause := time.Millisecond
		for range 120 {
			ctx, cancel := context.WithTimeout(t.Context(), pause)
			res := confine.Run(ctx, cmd)
			cancel()
			if res.Reason == nil || res.Reason.Code != confine.ReasonCanceled {
				t.Fatalf("canceled after %v: %s, %+v", pause, res.Status, res.Reason)
			}
			if res.Started {
				pause -= pause / 8
			} else {
				pause = min(pause+pause/8, 25*time.Millisecond)
			}
		}
		for i := range time.Duration(30) {
			cmd.Limits.Timeout = 1 + i*10*time.Microsecond
			if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusTimeout {
				t.Fatalf("with %v to run: %s, %+v", cmd.Limits.Timeout, res.Status, res.Reason)
			}
		}
	})
}

func TestAShortageOfDescriptorsIsNotRemembered(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	defer confine.ResetCapabilityCache()
	var usual unix.Rlimit
	noError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &usual))
	cmd := shell(t, "", "exit 0")
	// Without scoped sockets the plan also borrows a descriptor.
	opts := engine.Options{Handicap: plan.Handicap{LandlockABI: plan.ABIScopes}}
	want := extended.Run(t.Context(), cmd, opts)
	// Each limit runs out at a later step, here or in the launcher.
	for limit := range uint64(32) {
		confine.ResetCapabilityCache()
		noError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: usual.Max}))
		short := extended.Run(t.Context(), cmd, opts)
		extended.DetectBackend(t.Context(), opts)
		noError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &usual))
		if short.Backend != want.Backend || short.Reason != nil && short.Reason.Code != confine.ReasonSetup {
			t.Errorf("with %d descriptors: %s on %s, %+v", limit, short.Status, short.Backend, short.Reason)
		}
		if res := extended.Run(t.Context(), cmd, opts); res.Status != confine.StatusOK || res.Backend != want.Backend || len(res.Unsupported) != len(want.Unsupported) {
			t.Fatalf("after %d descriptors: %s on %s without %v, %+v", limit, res.Status, res.Backend, res.Unsupported, res.Reason)
		}
	}
}

func TestAUsedUpQuotaOfNamespacesIsNotRemembered(t *testing.T) {
	const inside = "CONFINE_TEST_OWN_QUOTAS"
	if os.Getenv(inside) == "" {
		needs.Backend(t, confine.BackendNamespace)
		self, err := os.Executable()
		noError(t, err)
		cmd := exec.Command(self, "-test.v", "-test.run=^"+t.Name()+"$", "-test.bench=^$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), inside+"=1"), &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	// Each user namespace has quotas of its own, so the host's stay as they are.
	if ids, _ := os.ReadFile("/proc/self/uid_map"); !strings.HasSuffix(string(ids), " 1\n") {
		t.Fatalf("not in the test's own user namespace: %q", ids)
	}
	const quota = "/proc/sys/user/max_pid_namespaces"
	if err := os.WriteFile(quota, []byte("0"), 0); err != nil {
		testenv.Skip(t, "set a quota: %v", err)
	}
	cmd := shell(t, "", "exit 0")
	if res := confine.Run(t.Context(), cmd); res.Backend == confine.BackendNamespace || confine.DetectBackend(t.Context()) == confine.BackendNamespace {
		t.Fatalf("with no quota: %s on %s", res.Status, res.Backend)
	}
	noError(t, os.WriteFile(quota, []byte("100"), 0))
	if res := confine.Run(t.Context(), cmd); res.Status != confine.StatusOK || res.Backend != confine.BackendNamespace {
		t.Errorf("afterwards: %s on %s, %+v", res.Status, res.Backend, res.Reason)
	}
}

// launcherPid makes a run, and returns the only launcher that this process then has.
func launcherPid(t *testing.T, backend confine.Backend) (pid int) {
	t.Helper()
	if res := confine.Run(t.Context(), shell(t, backend, "exit 0")); res.Status != confine.StatusOK {
		t.Fatalf("%s, %+v", res.Status, res.Reason)
	}
	waitUntil(t, "there is one launcher", func() bool {
		lists, _ := filepath.Glob("/proc/self/task/*/children")
		var children []string
		for _, list := range lists {
			text, _ := os.ReadFile(list)
			children = append(children, strings.Fields(string(text))...)
		}
		pid, _ = strconv.Atoi(strings.Join(children, " "))
		return pid != 0
	})
	return pid
}

// stopProcess sends a signal that another can undo.
func stopProcess(t *testing.T, pid int) {
	process, err := os.FindProcess(pid)
	noError(t, err)
	noError(t, process.Signal(unix.SIGSTOP))
	t.Cleanup(func() { _ = process.Signal(unix.SIGCONT) }) // It should be gone.
	waitUntil(t, "it has stopped or been continued", func() bool {
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
		return !strings.Contains(string(status), "ShdPnd:\t0000000000040000")
	})
}

// holdProcess stops every thread as a debugger does, which only SIGKILL ends.
func holdProcess(t *testing.T, pid int) {
	held := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread lets go by ending.
		threads, err := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if unix.PtraceSeize(id) == nil {
				err = unix.PtraceInterrupt(id)
			}
		}
		held <- err
		// Only the tracer can collect the dead threads.
		for t.Context().Err() == nil {
			for _, thread := range threads {
				if id, _ := strconv.Atoi(thread.Name()); id != pid {
					_, _ = unix.Wait4(id, nil, unix.WALL|unix.WNOHANG, nil) // It may be gone.
				}
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
	noError(t, <-held)
}

// pipeRun is a run whose processes hold a FIFO open for as long as they live.
type pipeRun struct {
	fifo   int
	result chan confine.Result
}

func startPipeRun(ctx context.Context, t *testing.T, backend confine.Backend, timeout time.Duration) pipeRun {
	cmd := shell(t, backend, "exec 3>fifo; sleep 60 & : >ready; wait")
	cmd.Limits.Timeout = timeout
	noError(t, unix.Mkfifo(cmd.Root+"/fifo", 0o600))
	fifo, err := unix.Open(cmd.Root+"/fifo", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	noError(t, err)
	t.Cleanup(func() { unix.Close(fifo) })
	r := pipeRun{fifo, make(chan confine.Result, 1)}
	go func() { r.result <- confine.Run(ctx, cmd) }()
	waitUntil(t, "the run is ready", func() bool { return exists(cmd.Root, "ready") || len(r.result) > 0 })
	return r
}

func (r pipeRun) alive() bool {
	_, err := unix.Read(r.fifo, make([]byte, 1))
	return err != nil
}

func (r pipeRun) ends(t *testing.T, status confine.Status, code confine.ReasonCode) {
	t.Helper()
	select {
	case res := <-r.result:
		if r.alive() || res.Status != status || !res.Started || res.Reason != nil && res.Reason.Code != code {
			t.Errorf("want %s %s, got %s, %+v, alive %t", status, code, res.Status, res.Reason, r.alive())
		}
	case <-time.After(15 * time.Second):
		t.Fatalf("want %s %s, got no result", status, code)
	}
}

func TestAStoppedLauncherIsContinuedAndReplaced(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		old := launcherPid(t, backend)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		other, timed := startPipeRun(ctx, t, backend, time.Minute), startPipeRun(t.Context(), t, backend, 500*time.Millisecond)
		stopProcess(t, old)
		timed.ends(t, confine.StatusTimeout, "")
		if !other.alive() {
			t.Error("the other run was not spared")
		}
		stopProcess(t, old)
		cancel()
		other.ends(t, confine.StatusError, confine.ReasonCanceled)
		if launcherPid(t, backend) == old {
			t.Error("the launcher was kept")
		}
	})
}

func TestAStuckLauncherIsKilledWithItsRuns(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		old := launcherPid(t, backend)
		other, timed := startPipeRun(t.Context(), t, backend, time.Minute), startPipeRun(t.Context(), t, backend, time.Second)
		holdProcess(t, old)
		timed.ends(t, confine.StatusTimeout, "")
		other.ends(t, confine.StatusError, confine.ReasonInternal)
		if launcherPid(t, backend) == old {
			t.Error("the launcher was kept")
		}
	})
}

func TestARunStartsDespiteAnIdleLaunchersState(t *testing.T) {
	backend := needs.AnyBackend(t)
	for name, afflict := range map[string]func(*testing.T, int){"stopped": stopProcess, "stuck": holdProcess} {
		t.Run(name, func(t *testing.T) {
			old := launcherPid(t, backend)
			afflict(t, old)
			ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
			defer cancel()
			cmd := shell(t, backend, "echo once >>log")
			res := confine.Run(ctx, cmd)
			if log, _ := os.ReadFile(cmd.Root + "/log"); res.Status != confine.StatusOK || string(log) != "once\n" {
				t.Fatalf("%s, %+v, %q", res.Status, res.Reason, log)
			}
			if launcherPid(t, backend) == old {
				t.Error("the launcher was kept")
			}
		})
	}
}
