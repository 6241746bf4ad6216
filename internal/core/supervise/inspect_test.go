//go:build linux && (amd64 || arm64)

package supervise

import (
	"errors"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

func TestOnlyALivingProcessCanShowABreach(t *testing.T) {
	in := newInspection(plan.Isolation{Privilege: plan.MapToSelf})
	in.lines = nil
	child := exec.Command("sleep", "60")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Wait() }() // It ends by the signal.
	if failure := in.check(child.Process.Pid); failure == nil || failure.Code != plan.Canary {
		t.Errorf("in the supervisor's namespaces: %+v", failure)
	}
	if err := child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	var info unix.Siginfo
	for errors.Is(unix.Waitid(unix.P_PID, child.Process.Pid, &info, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	if failure := in.check(child.Process.Pid); failure == nil || failure.Code != plan.Setup {
		t.Errorf("killed, and not yet reaped: %+v", failure)
	}
}
