//go:build linux && (amd64 || arm64)

package ptrace

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/confine/confine/internal/core/linux/sys"
)

func TestOnlyAnEndedFamilyIsKilledAtBirth(t *testing.T) {
	var tracer Tracer
	tracer.EndFamily(1)
	for family, want := range map[sys.Family]syscall.Signal{1: syscall.SIGKILL, 2: syscall.SIGTERM} {
		child := exec.Command("/bin/sleep", "10")
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		if err := family.Admit(child.Process.Pid); err != nil {
			t.Error(err)
		}
		tracer.noteBirth(child.Process.Pid)
		_ = child.Process.Signal(syscall.SIGTERM) // It may be dead.
		_ = child.Wait()                          // Either way a signal has ended it.
		if got := child.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != want {
			t.Errorf("family %d: %v, want %v", family, got, want)
		}
	}
}
