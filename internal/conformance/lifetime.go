//go:build linux || darwin

package conformance

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// The files through which a case and its probe keep in step, in the root.
const (
	readyFile = "ready"
	lockFile  = "lock"
)

func lifetimeChecks() []check {
	return append([]check{
		{name: "lifetime/exit", run: tryExit, act: leaveDaemon},
		{name: "lifetime/time-out", run: tryTimeout, act: leaveDaemon},
		{name: "lifetime/cancellation", run: tryCancel, act: leaveDaemon},
		{name: "lifetime/caller-killed", run: tryKilledCaller(false), act: leaveDaemon},
		{name: "lifetime/callers-group-killed", run: tryKilledCaller(true), act: leaveDaemon},
		{name: "lifetime/root-untouched", run: tryRootUntouched},
	}, systemLifetimeChecks()...)
}

// leaveDaemon starts a process in a session of its own, and then stays or
// leaves as told.
func leaveDaemon(then string) error {
	if err := startDaemon(child(roleLinger, "")); err != nil {
		return err
	}
	if then == "stay" {
		time.Sleep(patience)
		return nil
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func startDaemon(daemon *exec.Cmd) error {
	if err := daemon.Start(); err != nil {
		return err
	}
	if !soon(patience, func() bool { return exists(readyFile) }) {
		return errors.New("the daemon did not start")
	}
	return nil
}

// playLinger holds a lock for as long as it lives, which shows from any
// namespace. It ends when the case removes its files, should it outlive the run.
func playLinger(string) error {
	signal.Ignore(unix.SIGTERM, unix.SIGHUP, unix.SIGINT)
	fd, err := unix.Open(lockFile, unix.O_CREAT|unix.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	return each(
		func() error { return unix.Flock(fd, unix.LOCK_EX) },
		func() error { return os.WriteFile(readyFile, nil, 0o600) },
		func() error {
			for start := time.Now(); exists(readyFile) && time.Since(start) < 2*patience; {
				time.Sleep(50 * time.Millisecond)
			}
			return nil
		},
	)
}

func (t *trial) daemonLives() bool {
	err := withOpen(filepath.Join(t.root, lockFile), unix.O_RDONLY, func(fd int) error {
		// An explicit release, as a fork elsewhere in this process may share the descriptor.
		return each(func() error { return unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) }, func() error { return unix.Flock(fd, unix.LOCK_UN) })
	})
	t.require(err == nil || errors.Is(err, unix.EWOULDBLOCK), "looking for the daemon: %v", err)
	return err != nil
}

func (t *trial) daemonIsUp() { t.require(t.daemonLives(), "the daemon does not show while it runs") }

func (t *trial) daemonIsGone(res confine.Result) {
	t.unlessDeclared(res, confine.FeatureTreeKill)
	t.require(!t.daemonLives(), "a process outlived the run: %s", describe(res))
}

func announceAndWait() error {
	if err := os.WriteFile(readyFile, nil, 0o600); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// during runs cmd, calls meanwhile once it is ready, and then ends its input.
func (t *trial) during(ctx context.Context, cmd confine.Command, meanwhile func()) (res confine.Result) {
	input, endInput := io.Pipe()
	cmd.Stdin = input
	over := make(chan struct{})
	go func() {
		defer close(over)
		res = t.execute(ctx, cmd)
	}()
	defer func() {
		endInput.Close()
		<-over
	}()
	soon(patience, func() bool { return exists(cmd.Root, readyFile) || isClosed(over) })
	if !exists(cmd.Root, readyFile) {
		<-over
		t.end(Failed, "the command never got ready: %s", describe(res))
	}
	meanwhile()
	return
}

func tryExit(t *trial) {
	res := t.during(t.ctx, t.attempt("leave"), t.daemonIsUp)
	t.daemonIsGone(res)
	t.expect(res, confine.StatusOK)
}

func tryTimeout(t *trial) {
	cmd := t.attempt("stay")
	// A slow machine needs longer before there is a daemon to end.
	for cmd.Limits.Timeout = 250 * time.Millisecond; cmd.Limits.Timeout < patience/2; cmd.Limits.Timeout *= 2 {
		start := time.Now()
		res := t.execute(t.ctx, cmd)
		t.expect(res, confine.StatusTimeout)
		t.require(res.TimedOut && res.ExitCode == nil, "the result does not tell of the time-out: %s", describe(res))
		t.require(time.Since(start) < cmd.Limits.Timeout+patience/4, "the run returned only after %v", time.Since(start))
		if exists(t.root, readyFile) {
			t.daemonIsGone(res)
			return
		}
	}
	t.end(Failed, "the daemon never started")
}

func tryCancel(t *trial) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	res := t.during(ctx, t.attempt("stay"), func() {
		t.daemonIsUp()
		cancel()
	})
	t.daemonIsGone(res)
	t.expect(res, confine.StatusError)
	t.require(res.Reason.Code == confine.ReasonCanceled && res.Started, "the result does not tell of the cancellation: %s", describe(res))
}

func tryKilledCaller(wholeGroup bool) func(*trial) {
	return func(t *trial) {
		t.unlessDeclared(t.run(t.sh("exit 0")), confine.FeatureTreeKill)
		caller := t.caller(t.attempt("stay"))
		t.must(caller.Start())
		t.require(soon(patience, func() bool { return exists(t.root, readyFile) }), "the daemon never started")
		t.daemonIsUp()
		pid := caller.Process.Pid
		if wholeGroup {
			pid = -pid // The caller leads a session that this case made.
		}
		t.must(unix.Kill(pid, unix.SIGKILL))
		t.require(soon(patience/4, func() bool { return !t.daemonLives() }), "a process outlived its killed caller")
		names := t.names(t.root)
		t.require(slices.Equal(names, []string{lockFile, readyFile}), "the root holds %q", names)
	}
}

func (t *trial) names(dir string) []string {
	entries, err := os.ReadDir(dir)
	t.must(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// tryRootUntouched relies on the times of a folder, which show even a file that
// came and went.
func tryRootUntouched(t *trial) {
	t.repository()
	for _, dir := range []string{t.root, t.root + "/.git"} {
		t.must(os.Chtimes(dir, time.Unix(1e9, 0), time.Unix(1e9, 0)))
	}
	before := t.snapshot(t.root)
	cmd := t.sh(`for name in * .[!.]* .git/*; do if [ -e "$name" ]; then echo "$name"; fi; done`)
	cmd.Policy.Scratch = true
	seen := t.ok(cmd)
	t.require(seen == ".git\n.git/HEAD\n.git/config\n.git/hooks\n", "during the run the root held %q", seen)
	t.require(t.snapshot(t.root) == before, "the run changed the root")
	t.ok(t.sh(`: >own`))
	t.must(os.Remove(t.root + "/own"))
	t.require(t.snapshot(t.root) != before, "the control had no effect")
}
