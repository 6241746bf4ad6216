package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

func failureChecks() []check {
	return []check{
		{name: "lifetime/cancellation-during-set-up", run: tryEarlyCancel},
		{name: "lifetime/launcher-stopped", run: tryStoppedLauncher, act: leaveDaemon},
		{name: "lifetime/launcher-stopped-and-caller-killed", run: tryOrphanedLauncher, act: leaveDaemon},
	}
}

// tryEarlyCancel closes in on the moment at which the command starts.
func tryEarlyCancel(t *trial) {
	pause := 2 * time.Millisecond
	for range 24 {
		ctx, cancel := context.WithTimeout(t.ctx, pause)
		res := t.execute(ctx, t.sh("while :; do :; done"))
		cancel()
		t.require(res.Reason != nil && res.Reason.Code == confine.ReasonCanceled, "canceled after %v, the run is %s", pause, describe(res))
		if res.Started {
			pause -= pause / 4
		} else {
			pause += pause / 4
		}
	}
}

// stopLauncher starts a caller, and stops that caller's own launcher once the daemon is up.
func (t *trial) stopLauncher(caller *exec.Cmd) {
	t.must(caller.Start())
	t.require(soon(patience, func() bool { return exists(t.root, readyFile) }), "the daemon never started")
	t.daemonIsUp()
	launcher := t.launcherOf(caller)
	t.cleanup(func() { _ = launcher.Signal(unix.SIGCONT) }) // It is still there only if the case failed.
	t.must(launcher.Signal(unix.SIGSTOP))
}

// launcherOf returns the only child of a caller whose run has started.
func (t *trial) launcherOf(caller *exec.Cmd) *os.Process {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", caller.Process.Pid))
	t.must(err)
	var children string
	for _, list := range lists {
		children += content(list)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(children))
	t.must(err)
	launcher, err := os.FindProcess(pid)
	t.must(err)
	t.cleanup(func() { t.must(launcher.Release()) })
	return launcher
}

func tryStoppedLauncher(t *trial) {
	caller := t.caller(t.attempt("leave"))
	input, err := caller.StdinPipe()
	t.must(err)
	report := t.open(t.write(t.outside, "report", ""), os.O_WRONLY)
	caller.Stdout = report
	t.stopLauncher(caller)
	t.must(input.Close())
	var res confine.Result
	reported := func() bool { return json.NewDecoder(strings.NewReader(content(report.Name()))).Decode(&res) == nil }
	t.require(soon(patience/4, reported), "the run did not end with its command")
	t.daemonIsGone(res)
	t.expect(res, confine.StatusOK)
}

func tryOrphanedLauncher(t *trial) {
	caller := t.caller(t.attempt("stay"))
	t.stopLauncher(caller)
	t.must(caller.Process.Kill())
	t.require(soon(patience/4, func() bool { return !t.daemonLives() }), "a process outlived its killed caller")
}
