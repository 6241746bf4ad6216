//go:build linux && (amd64 || arm64)

package helper

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/script"
	"github.com/confine/confine/internal/sys"
	"github.com/confine/confine/internal/wire"
)

// sandbox is a reaper and the thread that forked it. It serves one run, or none.
type sandbox struct {
	isolation plan.Isolation
	// job receives the run, or is closed.
	job chan *session

	book    script.Book
	reaper  int
	puppets *wire.Conn
}

// prepare starts a sandbox, which isolates itself while it waits for its run.
func prepare(isolation plan.Isolation, failStep int) *sandbox {
	b := &sandbox{isolation: isolation, job: make(chan *session, 1), book: script.Book{Fail: failStep}}
	go func() {
		// The thread is never unlocked, so it ends with this function. The
		// reaper and every tracee are tied to it, and it sheds its capabilities.
		runtime.LockOSThread()
		failure := b.fork()
		defer b.destroy()
		if s, ok := <-b.job; ok {
			s.run(b, failure)
		}
	}()
	return b
}

func (b *sandbox) fork() *plan.Failure {
	pair, err := wire.Pair()
	if err != nil {
		return plan.Fail(plan.Setup, "start the reaper: %v", err)
	}
	defer unix.Close(pair[1])
	// The kernel then says which process wrote each report.
	err = unix.SetsockoptInt(pair[0], unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
	var opening error
	if b.puppets, opening = wire.Open(pair[0]); err != nil || opening != nil {
		return plan.Fail(plan.Setup, "start the reaper: %v", errors.Join(err, opening))
	}
	if b.reaper, err = sys.ForkPuppet(cloneFlags(b.isolation), pair[1]); err != nil {
		if b.isolation.Namespaced() {
			return b.stepFailed(script.Step{What: "make namespaces", Isolates: true}, err)
		}
		return plan.Fail(plan.Setup, "start the reaper: %v", err)
	}
	return b.send(func(s *script.Script) { isolate(s, b.isolation) })
}

func (b *sandbox) assemble(write func(*script.Script)) ([]byte, *plan.Failure) {
	s := b.book.New()
	write(s)
	code, err := s.Assemble()
	if err != nil {
		return nil, plan.Fail(plan.Invalid, "the command and its policy are too large: %v", err)
	}
	return code, nil
}

func (b *sandbox) send(write func(*script.Script)) *plan.Failure {
	code, failure := b.assemble(write)
	if failure == nil {
		_ = b.puppets.Write(code) // A puppet that is gone has left a report of why, or a closed socket.
	}
	return failure
}

func (b *sandbox) stepFailed(step script.Step, err error) *plan.Failure {
	var errno syscall.Errno
	errors.As(err, &errno)
	refusals := []syscall.Errno{unix.EPERM, unix.EACCES, unix.EINVAL, unix.ENOSYS, unix.ENOSPC, unix.EUSERS, unix.EROFS}
	if step.Isolates && b.book.Fail == 0 && slices.Contains(refusals, errno) {
		return plan.Fail(plan.Unavailable, "%s (%s): %v", step, b.isolation.Privilege, errno).Lacking(plan.Isolating)
	}
	return plan.Fail(plan.Setup, "%s: %v", step, err)
}

func (b *sandbox) destroy() {
	if b.puppets != nil {
		b.puppets.Close()
	}
	if b.reaper == 0 {
		return
	}
	_ = unix.Kill(b.reaper, unix.SIGKILL) // It is this thread's child, and not yet reaped.
	for {
		if _, err := unix.Wait4(b.reaper, nil, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// stock holds at most one sandbox that was prepared ahead.
type stock struct {
	mu    sync.Mutex
	spare *sandbox
}

func (st *stock) take(p *plan.Plan) *sandbox {
	st.mu.Lock()
	defer st.mu.Unlock()
	if b := st.spare; b != nil && b.isolation == p.Isolation && p.FailStep == 0 {
		st.spare = nil
		return b
	}
	return prepare(p.Isolation, p.FailStep)
}

func (st *stock) refill(isolation plan.Isolation) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.spare != nil && st.spare.isolation == isolation {
		return
	}
	if st.spare != nil {
		close(st.spare.job)
	}
	st.spare = prepare(isolation, 0)
}

// serve tends the run on one connection, and returns when its tree is dead. It
// calls proven once the run is known to work.
func (st *stock) serve(conn *wire.Conn, proven func(plan.Isolation)) {
	defer conn.Close()
	req, parcel, err := wire.Receive[Request](conn)
	if err != nil {
		return // The supervisor has gone, or sees the socket close.
	}
	s := &session{Request: req, supervisor: conn, given: parcel, proven: proven, done: make(chan struct{}), pidfd: -1}
	s.ledger.Tolerate = req.Plan.Tolerate
	st.take(&req.Plan).job <- s
	s.obey()
	<-s.done
}
