//go:build linux || darwin

package darwin

import (
	"errors"
	"slices"
	"syscall"
	"testing"
	"time"
)

// world is a process table in which 10 is the caller and 20 the keeper.
type world struct {
	table  []process
	broken error
	killed []int
	// signaled, if set, happens just before a signal arrives.
	signaled func(pid int, signal syscall.Signal)
	immortal int
}

func row(pid, parent, session int) process {
	return process{identity: identity{pid, 1}, parent: parent, session: session}
}

func newWorld(rows ...process) (*world, *family) {
	w := &world{table: append(rows, row(0, 0, 0), row(1, 0, 1), row(10, 1, 10), row(11, 10, 10), row(12, 1, 0), row(20, 10, 20))}
	list := func() ([]process, error) { return slices.Clone(w.table), w.broken }
	return w, &family{keeper: 20, list: list, signal: func(pid int, signal syscall.Signal) error {
		if w.signaled != nil {
			w.signaled(pid, signal)
		}
		if signal == syscall.SIGKILL && pid != w.immortal {
			w.killed = append(w.killed, pid)
			w.exit(pid)
		}
		return nil
	}}
}

func (w *world) exit(pid int) {
	w.table = slices.DeleteFunc(w.table, func(p process) bool { return p.pid == pid })
	for i := range w.table {
		if w.table[i].parent == pid {
			w.table[i].parent = 1
		}
	}
}

func (w *world) wantSwept(t *testing.T, f *family, want ...int) {
	t.Helper()
	err := f.sweep(time.Second)
	slices.Sort(w.killed)
	if err != nil || !slices.Equal(w.killed, want) {
		t.Errorf("killed %v, want %v: %v", w.killed, want, err)
	}
}

func TestSweepTakesDescendantsAndNobodyElse(t *testing.T) {
	dead := row(36, 30, 0)
	dead.zombie = true
	// Children come before their parents, one has an unknown session, and two are orphans.
	w, f := newWorld(row(34, 1, 32), row(33, 32, 0), row(32, 30, 32), row(31, 1, 20), row(30, 20, 20), row(35, 1, 35), dead)
	w.wantSwept(t, f, 30, 31, 32, 33, 34)
}

func TestSweepRemembersADaemonButNotItsID(t *testing.T) {
	w, f := newWorld(row(30, 20, 20), row(31, 30, 31), row(32, 30, 32))
	if _, err := f.look(); err != nil {
		t.Fatal(err)
	}
	w.exit(30)
	w.exit(32)
	w.table = append(w.table, process{identity: identity{32, 2}, parent: 1, session: 32}, row(33, 32, 32))
	w.wantSwept(t, f, 31)
}

func TestSweepCatchesAChildMadeAtTheLastMoment(t *testing.T) {
	w, f := newWorld(row(30, 20, 20))
	w.signaled = func(int, syscall.Signal) { w.table, w.signaled = append(w.table, row(31, 30, 31)), nil }
	w.wantSwept(t, f, 30, 31)
}

// This is the gap that treeKill declares.
func TestSweepMissesADaemonThatWasNeverSeen(t *testing.T) {
	w, f := newWorld(row(30, 20, 20), row(31, 1, 31))
	w.wantSwept(t, f, 30)
}

func TestSweepReportsWhatItCouldNotDo(t *testing.T) {
	w, f := newWorld(row(30, 20, 20))
	w.immortal = 30
	if f.sweep(10*time.Millisecond) == nil {
		t.Error("a survivor is not reported")
	}
	w, f = newWorld(row(30, 20, 20))
	w.signaled = func(int, syscall.Signal) { w.broken = errors.New("no table") }
	if err := f.sweep(time.Second); err == nil || !slices.Equal(w.killed, []int{30}) {
		t.Errorf("when the table fails it killed %v: %v", w.killed, err)
	}
}
