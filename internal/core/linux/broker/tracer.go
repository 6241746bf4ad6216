//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

const (
	// With EXITKILL the tree dies with the tracing thread, however that ends.
	options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC
	leavingCall = unix.SIGTRAP | 0x80
)

// Tracer follows every thread of one run. Attach and Run must be called on one
// locked thread, whose power over files is the command's.
type Tracer struct {
	// Meter must be set before Run, if the plan watches memory.
	Meter Meter

	plan   *plan.Sandbox
	table  *seccomp.Table
	ledger *plan.Ledger
	leader sys.Tracee
	// began is by the clock that stamps files.
	began time.Time

	threads map[sys.Tracee]*thread
	// early holds the threads that showed up before their parent announced them.
	early map[sys.Tracee]bool
	// current is the thread whose stop is being handled.
	current *thread
	census
	// begun is false while the leader is still trying its canary, and ending is
	// true once the run is being killed.
	begun, ending bool
	// ran is false while the leader's memory is still a copy of the helper's.
	ran bool
	connections
	queue

	aborted atomic.Bool

	mu        sync.Mutex
	processes map[int]bool
	deadCPU   time.Duration
}

// thread is a tracee, and the call that it is in.
type thread struct {
	id sys.Tracee
	// asked is the call as the thread made it, and call is what runs instead.
	asked, call sys.Call
	rule        *seccomp.Rule
	spawning    bool
}

// Attach starts tracing the process that will become the command.
func Attach(pid int, p *plan.Sandbox, table *seccomp.Table, ledger *plan.Ledger) (*Tracer, error) {
	t := &Tracer{
		plan: p, table: table, ledger: ledger, leader: sys.Tracee(pid),
		threads: map[sys.Tracee]*thread{}, early: map[sys.Tracee]bool{}, processes: map[int]bool{},
	}
	wanted := uintptr(options)
	if p.Guards.WatchMemory {
		wanted |= unix.PTRACE_O_TRACEEXIT
	}
	if err := t.leader.Request(unix.PTRACE_SEIZE, wanted); err != nil {
		return nil, err
	}
	t.admit(t.leader)
	return t, nil
}

// Run traces until no process is left. An error means that it had to end the run early.
func (t *Tracer) Run() error {
	defer t.abandonConnections()
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // Every kernel has this clock.
	t.began = time.Unix(now.Unix())
	var failure error
	for {
		event, err := t.next()
		switch {
		case errors.Is(err, unix.ECHILD):
			return failure
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			t.end()
			return fmt.Errorf("wait for the command: %w", err)
		}
		if t.aborted.Load() && !t.ending {
			t.end()
		}
		if event.Dead {
			t.bury(event)
		} else if err := t.stopped(event); err != nil && !errors.Is(err, unix.ESRCH) {
			// The thread is still stopped, so its call never runs.
			failure = fmt.Errorf("trace the command: %w", err)
			t.end()
		}
	}
}

func (t *Tracer) stopped(event sys.Event) error {
	th := t.threads[event.Tracee]
	if th == nil {
		th, t.early[event.Tracee] = t.admit(event.Tracee), true
	}
	t.current = th
	if t.ending {
		event.Collect()
		return kill(th.id)
	}
	switch event.Ptrace {
	case unix.PTRACE_EVENT_SECCOMP:
		return t.enter(th)
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		child, err := unix.PtraceGetEventMsg(int(th.id))
		if err != nil {
			return err
		}
		t.announce(sys.Tracee(child))
		t.settle(th)
	case unix.PTRACE_EVENT_EXEC:
		event.Collect()
		t.begun, t.ran = true, true
		t.forgetMemory(th)
		t.settle(th)
		t.threads[th.id] = &thread{id: th.id} // The call that the old owner of this id was in is gone.
		// A thread that runs a program takes the id of its process.
		if former, err := unix.PtraceGetEventMsg(int(th.id)); err == nil && sys.Tracee(former) != th.id {
			delete(t.threads, sys.Tracee(former))
		}
	case unix.PTRACE_EVENT_EXIT:
		t.releasing(th)
	case unix.PTRACE_EVENT_STOP:
		// Under job control it stays stopped, unless it has been killed since.
		if event.Signal != unix.SIGTRAP && th.id.Request(unix.PTRACE_LISTEN, 0) == nil {
			return nil
		}
	default:
		if event.Signal == leavingCall {
			return t.leave(th)
		}
		t.noteSignal(th, event.Signal)
		return th.id.Request(unix.PTRACE_CONT, uintptr(event.Signal))
	}
	return th.id.Request(unix.PTRACE_CONT, 0)
}

func (t *Tracer) admit(id sys.Tracee) *thread {
	th := &thread{id: id}
	t.threads[id] = th
	t.born++
	if unix.Tgkill(int(id), int(id), 0) == nil {
		t.mu.Lock()
		t.processes[int(id)] = true
		t.mu.Unlock()
	}
	return th
}

func (t *Tracer) announce(child sys.Tracee) {
	if t.early[child] {
		delete(t.early, child)
	} else {
		t.admit(child)
	}
}

func (t *Tracer) bury(event sys.Event) {
	pid := int(event.Tracee)
	th := t.threads[event.Tracee]
	if th == nil {
		th, t.early[event.Tracee] = t.admit(event.Tracee), true
	}
	t.settle(th)
	delete(t.threads, th.id)
	t.mu.Lock()
	if t.processes[pid] {
		delete(t.processes, pid)
		t.deadCPU += sys.CPUTime(pid)
		t.noteZombie(pid)
	}
	t.mu.Unlock()
	t.forgetMemory(th)
	event.Collect()
}

func (t *Tracer) end() {
	t.ending = true
	for id := range t.threads {
		if id.Traced() {
			_ = kill(id) // It fails only for the dead.
		}
	}
}

// kill also resumes the thread, as no signal ends the stop that it makes on its way out.
func kill(id sys.Tracee) error {
	if err := unix.Kill(int(id), unix.SIGKILL); err != nil {
		return err
	}
	return id.Request(unix.PTRACE_CONT, 0)
}

// Abort kills the whole tree, without waiting for the tracer's turn. Any goroutine may call it.
func (t *Tracer) Abort() {
	t.aborted.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	for pid := range t.processes {
		_ = unix.Kill(pid, unix.SIGKILL) // Until bury has dropped it, the number is still its own.
	}
}

// Processes returns the run's live processes and the CPU time of its dead ones.
// Any goroutine may call it.
func (t *Tracer) Processes() ([]int, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.processes)), t.deadCPU
}

// isStopped is false for a thread that has been killed meanwhile, of which nothing can be read.
func (th *thread) isStopped() bool { return th.id.ReadCall(new(sys.Call)) == nil }

func (t *Tracer) deny(op plan.Op, target, hint string) {
	if t.begun && (target != plan.Unknown || t.current.isStopped()) {
		t.ledger.Add(plan.Denial{Op: op, Target: target, Hint: hint})
	}
}
