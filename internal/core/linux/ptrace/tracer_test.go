//go:build linux && (amd64 || arm64)

package ptrace

import (
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// recorder lets every call run, and keeps the signals that it sees.
type recorder struct{ signals []syscall.Signal }

func (*recorder) Enter(*Thread) Decision                      { return Proceed() }
func (*recorder) Notified(*Thread) Decision                   { return Proceed() }
func (*recorder) Summoned(*Thread) Decision                   { return Proceed() }
func (*recorder) WasQueued(*Thread) bool                      { return false }
func (*recorder) Leave(_ *Thread, result int64) int64         { return result }
func (r *recorder) Signaled(_ *Thread, signal syscall.Signal) { r.signals = append(r.signals, signal) }
func (*recorder) Exiting(*Thread)                             {}
func (*recorder) MemoryGone(*Thread)                          {}

// trace runs a script under a tracer, which meanwhile may use from another goroutine.
func trace(t *testing.T, script string, watchExits bool, meanwhile func(*Tracer)) (*Tracer, *recorder) {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-c", "read -r go; "+script)
	cmd.Dir = t.TempDir()
	gate, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Wait() }() // The tracer has taken its status.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tracer, err := Attach(cmd.Process.Pid, watchExits)
	gate.Close()
	if err != nil {
		t.Fatal(err)
	}
	go meanwhile(tracer)
	seen := new(recorder)
	if err := tracer.Run(seen); err != nil {
		t.Fatal(err)
	}
	return tracer, seen
}

func TestEveryDescendantIsFollowed(t *testing.T) {
	tracer, seen := trace(t, `trap '' USR1; (sleep 0.05; sh -c 'kill -USR1 $$') & exit`, false, func(*Tracer) {})
	if live, _ := tracer.Processes(); tracer.Born() < 3 || len(live) != 0 || !slices.Contains(seen.signals, unix.SIGUSR1) {
		t.Errorf("%d were born, %v live on, and the signals were %v", tracer.Born(), live, seen.signals)
	}
}

func TestAbortEndsTheWholeTree(t *testing.T) {
	for _, watchExits := range []bool{false, true} {
		began := time.Now()
		trace(t, `for i in 1 2 3 4; do sleep 30 & done; wait`, watchExits, func(tracer *Tracer) {
			for live, _ := tracer.Processes(); len(live) < 5 && time.Since(began) < 20*time.Second; live, _ = tracer.Processes() {
				time.Sleep(time.Millisecond)
			}
			tracer.Abort()
		})
		if time.Since(began) > 20*time.Second {
			t.Errorf("watching exits %t: the tree lived for %v", watchExits, time.Since(began))
		}
	}
}
