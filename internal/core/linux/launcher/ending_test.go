//go:build linux && (amd64 || arm64)

package launcher

import (
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

func TestALimitKillsWhileTheSupervisorReadsNothing(t *testing.T) {
	ends, err := wire.Pair()
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(ends[1])
	s := &run{box: &sandbox{}}
	s.supervisor, err = wire.Open(ends[0])
	if err != nil {
		t.Fatal(err)
	}
	defer s.supervisor.Close()
	for err == nil { // Until the socket is full.
		_, err = unix.Write(ends[0], make([]byte, 4096))
	}
	command := exec.Command("sleep", "10")
	command.SysProcAttr = &syscall.SysProcAttr{PidFD: &s.pidfd}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(s.pidfd)
	s.pid = command.Process.Pid
	go s.exceeded(plan.MaxMemory)
	if command.Wait() == nil {
		t.Error("the command outlived its limit")
	}
}
