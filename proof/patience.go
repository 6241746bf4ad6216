package proof

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/confine/confine"
)

// patience says when a run has shown all that it will. A proof that serves or
// polls may never exit. The zero value stops a run at its marker, and no sooner.
type patience struct {
	// afterMarker is how long the proof has to exit once its marker is there.
	afterMarker time.Duration
	// forMarker, if not zero, is how long the proof has to make a marker.
	forMarker time.Duration
}

const (
	// exitGrace lets most proofs end by themselves, and so have an exit code.
	exitGrace = 2 * time.Second
	// patchedExitGrace is longer, for when only that exit code can show a patch to be sound.
	patchedExitGrace = 10 * time.Second
	markerPoll       = 10 * time.Millisecond
)

// ample is how long another run gets to make the marker that this one made.
// The constant outlasts the usual five seconds of waiting for a server, after
// which a careless proof may go on to write the marker itself.
func (t trial) ample() time.Duration { return 3*t.markerAfter + 6*time.Second }

// wellOver is the least for which another run must last, if the time-out ends it first.
func (t trial) wellOver() time.Duration { return 2*t.markerAfter + 500*time.Millisecond }

// outlasted reports whether t was still going, with no marker, well after first had made one.
func (t trial) outlasted(first trial) bool {
	return t.unfinished() && !t.marked && t.lasted >= first.wellOver()
}

// unfinished reports whether the proof was running when its time was up.
func (t trial) unfinished() bool {
	return t.Started && !t.unbuilt && t.Reason == nil && (t.stopped || t.TimedOut)
}

var errSeenEnough = errors.New("the run has shown all that it will")

// supervise runs cmd and watches for its marker. The time to the marker
// includes the sandbox's set-up and the time that the run lasted does not, so
// that a slow host counts against a verdict.
func (w *workspace) supervise(ctx context.Context, cmd confine.Command, p patience) (trial, error) {
	watch, err := w.watchMarker()
	if err != nil {
		return trial{}, err
	}
	defer watch.close()
	var started atomic.Pointer[time.Time]
	cmd.OnEvent = func(event confine.Event) {
		if event.Type == confine.EventStarted {
			started.Store(new(time.Now()))
		}
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	began, done := time.Now(), make(chan confine.Result, 1)
	go func() { done <- w.execute(running, cmd) }()

	var t trial
	poll := time.NewTicker(markerPoll)
	defer poll.Stop()
	for ended := false; !ended; {
		select {
		case t.Result = <-done:
			ended = true
		case <-poll.C:
			if since := started.Load(); since != nil && running.Err() == nil {
				t.lasted = time.Since(*since)
			}
			seen := watch.seen()
			if seen && !t.glimpsed {
				t.glimpsed, t.markerAfter = true, time.Since(began)
			}
			if seen && time.Since(began)-t.markerAfter >= p.afterMarker || p.forMarker > 0 && t.lasted >= p.forMarker {
				stop(errSeenEnough)
			}
		}
	}
	if !t.glimpsed {
		t.markerAfter = time.Since(began)
	}
	if t.Reason != nil && t.Reason.Code == confine.ReasonCanceled && ctx.Err() == nil {
		t.Reason, t.stopped = nil, true
	}
	t.marked, err = watch.left()
	t.glimpsed = t.glimpsed || t.marked
	return t, err
}
