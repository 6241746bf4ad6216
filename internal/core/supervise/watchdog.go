//go:build linux && (amd64 || arm64)

package supervise

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/core/plan"
)

const (
	// killPatience is how long a killed tree may take to die. Only a process stuck
	// in the kernel, on a dead file system say, takes longer.
	killPatience = 30 * time.Second
	// setupPatience is the same for a set-up that has already stalled.
	setupPatience = 100 * time.Millisecond
	// checkInterval is the time between looks at the launcher.
	checkInterval = 200 * time.Millisecond
	// stuckChecks is how many looks in a row must find it stuck. They are counted,
	// not timed, so that a pause of the whole machine is not held against it.
	stuckChecks = 4
)

// watch has the tree killed when the run must end, and keeps a launcher that is
// stopped or stuck from holding the run up. It returns when the run is over.
func (l *link) watch() {
	checks := time.NewTicker(checkInterval)
	defer checks.Stop()
	if l.launcher == nil {
		checks.Stop()
	}
	var giveUp <-chan time.Time
	end, stuck := l.end.Done(), 0
	for {
		select {
		case <-l.over:
			return
		case <-end:
			end, giveUp = nil, time.After(l.patience())
			if l.launcher != nil {
				checks.Reset(checkInterval)
			}
			go l.order(launcher.Order{Signal: unix.SIGKILL}) // A helper that does not read can block the write.
		case <-giveUp:
			l.abandoned.Store(true)
			l.conn.Close()
		case <-checks.C:
			l.launcher.Resume()
			owesAnswer := end == nil || !l.started.Load()
			if !owesAnswer && l.Opens != nil {
				checks.Stop() // An idle session uses no CPU. Each of its commands keeps its own watch.
			}
			if owesAnswer && l.launcher.Stuck(checkInterval/2) {
				stuck++
			} else {
				stuck = 0
			}
			if stuck == stuckChecks {
				l.launcher.Kill(killPatience)
				l.conn.Close()
			}
		}
	}
}

func (l *link) patience() time.Duration {
	if errors.Is(context.Cause(l.end), errSlowSetup) {
		return setupPatience
	}
	return killPatience
}

// lose returns the outcome of a run whose helper did not report its end.
func (l *link) lose(err error) plan.Outcome {
	l.lost = true
	killed := l.launcher != nil && l.launcher.Killed()
	if l.launcher != nil && l.abandoned.Load() {
		l.launcher.Retire()
	}
	var failure *plan.Failure
	switch {
	case !l.started.Load():
		return plan.Outcome{Failure: plan.Fail(plan.Setup, "lost the helper during set-up: %v", err)}
	case l.abandoned.Load():
		failure = plan.Fail(plan.Internal, "end the run: its processes were not seen to die within %v", killPatience)
	case !killed:
		failure = plan.Fail(plan.Internal, "lost the helper during the run: %v", err)
	case l.end.Err() == nil:
		failure = plan.Fail(plan.Internal, "the launcher was stuck, and was killed with its runs")
	default:
		return plan.Outcome{Started: true, Signal: int(unix.SIGKILL)}
	}
	return plan.Outcome{Started: true, Failure: failure}
}
