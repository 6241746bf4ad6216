//go:build linux && (amd64 || arm64)

package ptrace

import (
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// maxTasks bounds the work that a run can make the tracer wait for.
const maxTasks = 256

// Task performs a call that may block, so that it does not stall the tracer.
type Task struct {
	// Run has a goroutine of its own.
	Run func() error
	// Cancel cuts Run short, if it outlasts the run.
	Cancel func()
	// Done gets what Run returned, and whether the thread is still waiting for it.
	Done func(err error, awaited bool)

	// waiter is nil once the thread has been interrupted.
	waiter *Thread
	err    error
}

type tasks struct {
	pending          map[*Task]bool
	finished         chan *Task
	lookedForSignals time.Time
}

// Hold keeps a thread stopped until task has its answer. With too many in progress, the answer is EAGAIN.
func (t *Tracer) Hold(th *Thread, task *Task) Decision {
	if len(t.pending) == maxTasks {
		task.Done(unix.EAGAIN, false)
		return Answer(unix.EAGAIN)
	}
	if t.pending == nil {
		t.pending, t.finished = map[*Task]bool{}, make(chan *Task, maxTasks)
	}
	if len(t.pending) == 0 {
		t.lookedForSignals = time.Now()
	}
	task.waiter, t.pending[task] = th, true
	go func() {
		task.err = task.Run()
		t.finished <- task
	}()
	return Decision{then: hold}
}

func (t *Tracer) isAwaited(task *Task) bool {
	return task.waiter != nil && t.threads[task.waiter.ID] == task.waiter
}

// awaitTask waits briefly for a task, and answers its thread.
func (t *Tracer) awaitTask(patience time.Duration) {
	select {
	case task := <-t.finished:
		delete(t.pending, task)
		awaited := t.isAwaited(task)
		task.Done(task.err, awaited)
		if awaited {
			t.release(task, task.err)
		}
	case <-time.After(patience):
		t.interruptTasks()
	}
}

func (t *Tracer) release(task *Task, answer error) {
	err := t.carryOut(task.waiter, Answer(answer))
	task.waiter = nil
	if err != nil && !errors.Is(err, unix.ESRCH) {
		t.end()
	}
}

// interruptTasks lets held threads take their signals. The tasks go on, as an interrupted connect does.
func (t *Tracer) interruptTasks() {
	const every = 20 * time.Millisecond
	if time.Since(t.lookedForSignals) < every {
		return
	}
	t.lookedForSignals = time.Now()
	for task := range t.pending {
		if t.isAwaited(task) && task.waiter.hasSignal() {
			t.release(task, unix.EINTR)
		}
	}
}

func (th *Thread) hasSignal() bool {
	const ignoredByDefault = 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGURG-1) | 1<<(unix.SIGWINCH-1) | 1<<(unix.SIGCONT-1)
	set := func(key string) uint64 {
		bits, _ := strconv.ParseUint(Status(int(th.ID), key), 16, 64) // A thread that is gone has none.
		return bits
	}
	waiting := (set("SigPnd") | set("ShdPnd")) &^ ignoredByDefault
	return waiting != 0 && waiting&^set("SigBlk")&^set("SigIgn") != 0
}

// abandonTasks cuts short those that outlast the run.
func (t *Tracer) abandonTasks() {
	count := len(t.pending)
	if count == 0 {
		return
	}
	for task := range t.pending {
		task.Cancel()
	}
	go func() {
		for range count {
			task := <-t.finished
			task.Done(task.err, false)
		}
	}()
}
