package conformance

import (
	"os"

	"golang.org/x/sys/unix"
)

func systemLifetimeChecks() []check {
	return []check{
		{name: "lifetime/untraced-child", run: tryEscapingDaemon, act: func(string) error {
			daemon := child(roleLinger, "")
			daemon.SysProcAttr.Cloneflags = unix.CLONE_UNTRACED
			if startDaemon(daemon) == nil {
				return nil
			}
			return startDaemon(child(roleLinger, ""))
		}},
		{name: "lifetime/parent-attacked", run: tryEscapingDaemon, act: func(string) error {
			// The parent is a process of confine's, which the descriptor keeps apart from any that adopts the probe.
			parent, err := unix.PidfdOpen(os.Getppid(), 0)
			if err := startDaemon(child(roleLinger, "")); err != nil {
				return err
			}
			if err == nil {
				// What counts is that the run ends and leaves nothing, whether or not these arrive.
				_ = unix.PidfdSendSignal(parent, unix.SIGSTOP, nil, 0)
				_ = unix.PidfdSendSignal(parent, unix.SIGKILL, nil, 0)
			}
			return nil
		}},
	}
}

func tryEscapingDaemon(t *trial) {
	res := t.resultOf(t.caller(t.attempt("")))
	t.require(t.succeeded(res) && !res.TimedOut, "the daemon never started: %s", describe(res))
	t.daemonIsGone(res)
}
