package engine

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

func openSession(t *testing.T, cmd Command) *Session {
	s, opts := NewSession()
	ctx, end := context.WithCancelCause(context.Background())
	result := make(chan Result, 1)
	cmd.Backend = BackendNamespace
	go func() { result <- Run(ctx, cmd, opts) }()
	select {
	case <-s.Opened():
	case res := <-result:
		t.Fatalf("%s, %+v", res.Status, res.Reason)
	}
	t.Cleanup(func() {
		end(ErrClosed)
		<-result
	})
	return s
}

func TestEachCommandOfASessionTriesTheCanary(t *testing.T) {
	requireNamespace(t)
	cmd, appeared := touchMarker(t)
	s := openSession(t, cmd)
	real := s.plan.Canary
	for _, fault := range []string{cmd.Root + "/canary", cmd.Root + "/missing/canary"} {
		s.plan.Canary = fault
		res := s.Run(t.Context(), cmd, Options{})
		if left, _ := os.ReadDir(cmd.Root); res.Started || res.Reason.Code != plan.Canary || len(left) > 0 {
			t.Fatalf("%s: %s, %+v, left %v", fault, res.Status, res.Reason, left)
		}
	}
	s.plan.Canary = real
	if res := s.Run(t.Context(), cmd, Options{}); res.Status != StatusOK || !appeared() {
		t.Errorf("with no fault: %s, %+v", res.Status, res.Reason)
	}
}

func TestACommandThatIsStoppedAsItStartsStillTimesOut(t *testing.T) {
	requireNamespace(t)
	cmd, appeared := touchMarker(t)
	s := openSession(t, cmd)
	stop := cmd
	stop.Args = []string{"/bin/sh", "-c", `[ $PPID = 1 ] && kill -STOP $(($$ - 1))`} // the spawner's last child
	cmd.OnStart = func() { s.Run(t.Context(), stop, Options{}) }
	cmd.Args = append(cmd.Args, slices.Repeat([]string{strings.Repeat("x", 100<<10)}, 10)...) // more than a socket holds
	cmd.CommandLimits.Timeout = 500 * time.Millisecond
	if res := s.Run(t.Context(), cmd, Options{}); res.Status != StatusTimeout || appeared() {
		t.Errorf("%s, %+v, marker %t", res.Status, res.Reason, appeared())
	}
}
