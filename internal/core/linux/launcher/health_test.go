//go:build linux && (amd64 || arm64)

package launcher

import (
	"os/exec"
	"testing"
	"time"
)

// A process that wants a processor is not stuck, however long it takes to answer.
func TestABusyLauncherIsNotStuck(t *testing.T) {
	busy := exec.Command("/bin/sh", "-c", `i=0; while [ $i -lt 10000000 ]; do i=$((i+1)); done`)
	if err := busy.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = busy.Process.Kill(), busy.Wait() }() // It ends by the signal.
	l := &Launcher{process: busy.Process}
	for range 20 {
		// Two looks at once leave it no time to use any CPU, as on an overloaded host.
		first, second := l.Stuck(0), l.Stuck(0)
		if first || second {
			t.Fatal("it counts as stuck")
		}
		time.Sleep(time.Millisecond)
	}
}
