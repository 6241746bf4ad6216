//go:build linux && (amd64 || arm64)

package ptrace

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

const (
	// With EXITKILL the tree dies with the tracing thread, however that ends.
	options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEEXEC
	atCall = unix.SIGTRAP | 0x80
)

// Tracer follows every thread of one run. Attach and Run must be called on one
// locked thread, whose power over files is the command's.
type Tracer struct {
	handler Handler

	threads map[sys.Tracee]*Thread
	// early holds the threads that showed up before their parent announced them.
	early map[sys.Tracee]bool
	census
	// ending is true once the run is being killed.
	ending bool
	// ran is false while the leader's memory is still a copy of the helper's.
	ran atomic.Bool
	// listens says that some calls come as notifications.
	listens atomic.Bool
	listening
	tasks
	queue
	families

	aborted atomic.Bool

	mu        sync.Mutex
	processes map[int]bool
	deadCPU   time.Duration
}

// Attach starts tracing the process that will become the command. With
// watchExits, each thread stops once more on its way out.
func Attach(pid int, watchExits bool) (*Tracer, error) {
	t := &Tracer{threads: map[sys.Tracee]*Thread{}, early: map[sys.Tracee]bool{}, processes: map[int]bool{}}
	t.summoned, t.watched, t.passed = map[sys.Tracee]bool{}, map[sys.Tracee]bool{}, map[sys.Tracee]bool{}
	wanted := uintptr(options)
	if watchExits {
		wanted |= unix.PTRACE_O_TRACEEXIT
	}
	if err := sys.Tracee(pid).Request(unix.PTRACE_SEIZE, wanted); err != nil {
		return nil, err
	}
	t.admit(sys.Tracee(pid))
	return t, nil
}

// Ran reports whether the first process has become the command.
func (t *Tracer) Ran() bool { return t.ran.Load() }

// Run traces until no process is left. An error means that it had to end the run early.
func (t *Tracer) Run(handler Handler) error {
	defer t.abandonTasks()
	defer t.stopServing()
	t.serving.Lock()
	t.handler = handler
	t.serving.Unlock()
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
	if t.ending {
		event.Collect()
		return kill(th.ID)
	}
	returning, waited := th.returning, th.waited
	th.returning, th.waited = false, false
	t.setWatched(th, false)
	switch event.Ptrace {
	case unix.PTRACE_EVENT_SECCOMP:
		return t.enter(th, t.handler.Enter)
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		child, err := unix.PtraceGetEventMsg(int(th.ID))
		if err != nil {
			return err
		}
		t.announce(sys.Tracee(child))
		t.settle(th)
	case unix.PTRACE_EVENT_EXEC:
		event.Collect()
		t.ran.Store(true)
		t.handler.MemoryGone(th)
		t.settle(th)
		t.threads[th.ID] = &Thread{ID: th.ID} // The call that the old owner of this id was in is gone.
		// A thread that runs a program takes the id of its process.
		if former, err := unix.PtraceGetEventMsg(int(th.ID)); err == nil && sys.Tracee(former) != th.ID {
			t.forget(sys.Tracee(former))
		}
	case unix.PTRACE_EVENT_EXIT:
		t.handler.Exiting(th)
	case unix.PTRACE_EVENT_STOP:
		// Under job control it stays stopped, unless it has been killed since.
		if event.Signal != unix.SIGTRAP && th.ID.Request(unix.PTRACE_LISTEN, 0) == nil {
			return nil
		}
	default:
		switch {
		case event.Signal != atCall:
			return t.deliver(th, event.Signal, waited)
		case returning:
			return t.enter(th, t.handler.Summoned)
		default:
			return t.leave(th)
		}
	}
	return th.ID.Request(unix.PTRACE_CONT, 0)
}

func (t *Tracer) admit(id sys.Tracee) *Thread {
	th := &Thread{ID: id}
	t.threads[id] = th
	t.born++
	if unix.Tgkill(int(id), int(id), 0) == nil {
		t.mu.Lock()
		t.processes[int(id)] = true
		t.noteBirth(int(id))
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
	t.forget(th.ID)
	t.mu.Lock()
	if t.processes[pid] {
		delete(t.processes, pid)
		t.deadCPU += sys.CPUTime(pid)
		t.noteZombie(pid)
	}
	t.mu.Unlock()
	t.handler.MemoryGone(th)
	event.Collect()
}

func (t *Tracer) forget(id sys.Tracee) {
	delete(t.threads, id)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.summoned, id)
	delete(t.watched, id)
	delete(t.passed, id)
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
