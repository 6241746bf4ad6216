package confine_test

import (
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestATimeOutDoesNotWaitForTheDeadToBeReaped(t *testing.T) {
	eachKindOfSession(t, func(t *testing.T, base confine.Command) {
		s := extended.Open(t.Context(), base, "")
		defer s.Close()
		master, slave, err := s.NewTerminal()
		noError(t, err)
		defer master.Close()
		defer slave.Close()
		cmd := script(`kill -STOP $PPID; sleep 60`)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Limits.Timeout = slave, slave, slave, 300*time.Millisecond
		defer time.AfterFunc(5*time.Second, func() { _ = s.Close() }).Stop()
		if res := s.Run(t.Context(), cmd, engine.Options{Terminal: slave}); res.Status != confine.StatusTimeout {
			t.Errorf("%s, %+v", res.Status, res.Reason)
		}
		mustRun(t, s.Session, script(`true`))
	})
}

func TestLimitsHoldAfterASessionHasRested(t *testing.T) {
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		s := open(t, confine.Command{Root: testenv.TempDir(t), Backend: backend, Limits: confine.Limits{MaxCPU: 200 * time.Millisecond}})
		time.Sleep(300 * time.Millisecond)
		cmd := script(`while :; do sh -c 'i=0; while [ $i -lt 9999 ]; do i=$((i+1)); done'; done`)
		cmd.Limits.Timeout = 8 * time.Second
		if res := s.Run(t.Context(), cmd); res.TimedOut || !reports(res, confine.OpLimit, "maxCpu") {
			t.Errorf("%s, %+v", res.Status, res.Denials)
		}
	})
}
