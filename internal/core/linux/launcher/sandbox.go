//go:build linux && (amd64 || arm64)

package launcher

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/broker"
	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// sandbox is a reaper, and the thread that traces its run. It serves one run, or none.
type sandbox struct {
	isolation plan.Isolation
	// job receives the run, or is closed.
	job chan *run
	// failure is the first step that went wrong.
	failure *plan.Failure

	channel
	reaper int

	// The rest is set once the sandbox is prepared for a plan.
	prepared   bool
	pid, pidfd int
	// broker is nil in a sandbox that is not traced.
	broker *broker.Broker
	// regain gives the thread its capabilities back.
	regain func() error
	// gateway goes to the supervisor, and the others stay here.
	gateway, tmpfs, sink wire.Parcel
	// layer is the writable mount of the layer over the root, if the broker needs it.
	layer wire.Parcel
	// pinned keeps the files of Landlock's rules in the kernel's memory.
	pinned wire.Parcel
	// snapshot is set if that happened before the run arrived.
	snapshot *snapshot
}

func newSandbox(isolation plan.Isolation, failStep int) *sandbox {
	return &sandbox{isolation: isolation, job: make(chan *run, 1), channel: channel{book: forkvm.Book{Fail: failStep}}, pidfd: -1}
}

// linger lets a result reach the caller before the tearing down of namespaces takes a processor.
const linger = time.Millisecond

// live has a thread to itself: every tracee is tied to it, and it sheds its
// capabilities. Unless both are undone, the thread ends with this function.
func (b *sandbox) live(ahead *plan.Sandbox) {
	runtime.LockOSThread()
	if b.reaper == 0 && b.failure == nil {
		b.failure = b.fork()
	}
	if ahead != nil && b.failure == nil {
		b.prepareAhead(ahead)
	}
	r, ok := <-b.job
	if ok && ahead != nil && (b.failure != nil || !b.snapshot.current()) {
		fresh := newSandbox(b.isolation, 0)
		fresh.job <- r
		go fresh.live(nil)
	} else if ok {
		r.live(b)
		if r.atLeisure {
			time.Sleep(linger)
		}
	}
	b.destroy()
	if !sys.HasTracees() && (b.regain == nil || b.regain() == nil) {
		runtime.UnlockOSThread()
	}
}

// fork starts the reaper, which isolates itself while it waits for more.
func (b *sandbox) fork() *plan.Failure {
	far, err := b.open()
	if err != nil {
		return plan.Fail(plan.Setup, "start the reaper: %v", err)
	}
	defer unix.Close(far)
	if failure := b.send(func(s *forkvm.Script) { setup.Isolate(s, b.isolation) }); failure != nil {
		return failure
	}
	b.reaper, err = forkvm.ForkChild(setup.CloneFlags(b.isolation), far)
	if err != nil {
		if b.isolation.Namespaced() {
			return b.stepFailed(forkvm.Step{What: "make namespaces", Isolates: true}, err)
		}
		return plan.Fail(plan.Setup, "start the reaper: %v", err)
	}
	return nil
}

// prepare makes the mounts and the command's process, and takes that process
// as far as its filter. It uses nothing of p that names the program.
func (b *sandbox) prepare(p *plan.Sandbox, terminal []int) *plan.Failure {
	b.prepared = true
	if failure := b.pin(p.Landlock.Rules); failure != nil {
		return failure
	}
	handed := slices.Clip(terminal)
	if p.Network.Granted() && p.Isolation.OwnNetwork {
		pair, err := wire.Pair()
		if err != nil {
			return plan.Fail(plan.Setup, "start the maker of sockets: %v", err)
		}
		defer unix.Close(pair[0])
		defer func() { b.gateway.FDs = append(b.gateway.FDs, pair[1]) }()
		handed = append(handed, pair[0])
	}
	if failure := b.send(func(code *forkvm.Script) { setup.Build(code, p, len(terminal) > 0) }, handed...); failure != nil {
		return failure
	}
	table := seccomp.For(p.Guards) // It is made while the reaper mounts.
	failure := b.send(func(code *forkvm.Script) { setup.InstallFilter(code, table.Filter(), table.ListeningFilter()) })
	if failure == nil {
		failure = b.awaitCommand()
	}
	if failure == nil && p.View.AmendsLayer() && len(b.tmpfs.FDs) > 0 {
		b.layer.FDs, b.tmpfs.FDs = b.tmpfs.FDs[:1], b.tmpfs.FDs[1:]
	}
	if failure == nil && p.Guards.Trace {
		failure = b.attach(p, table)
	}
	return failure
}

func (b *sandbox) awaitCommand() *plan.Failure {
	for {
		var report forkvm.Report
		b.children.Await()
		parcel, err := b.children.Read(sys.View(&report))
		switch {
		case err != nil:
			return plan.Fail(plan.Setup, "the reaper ended during set-up: %v", err)
		case report.Kind == setup.ReportResolver:
			b.gateway.FDs, b.sink.FDs = slices.Clone(parcel.FDs[:1]), parcel.FDs[1:]
			continue
		case report.Kind == forkvm.ReportFailed:
			return b.reported(report)
		case report.Kind != setup.ReportForked:
			return plan.Fail(plan.Setup, "the command's process ended during set-up")
		}
		b.tmpfs = parcel
		pidfd, err := unix.PidfdOpen(parcel.Pid, 0)
		if err != nil {
			return b.explainLoss(err)
		}
		b.pid, b.pidfd = parcel.Pid, pidfd
		return nil
	}
}

// explainLoss finds out why the command's process could not be held.
func (b *sandbox) explainLoss(err error) *plan.Failure {
	var report forkvm.Report
	if errors.Is(err, unix.ESRCH) {
		if _, err := b.children.Read(sys.View(&report)); err == nil && report.Kind == forkvm.ReportFailed {
			return b.reported(report)
		}
	}
	return plan.Fail(plan.Setup, "hold the command's process: %v", err)
}

func (b *sandbox) attach(p *plan.Sandbox, table *seccomp.Table) *plan.Failure {
	var err error
	b.broker, err = broker.Attach(b.pid, p, table)
	if err != nil {
		return b.refused(plan.Tracing, "trace the command", err)
	}
	for _, fd := range b.sink.FDs {
		b.broker.UseSink(fd)
	}
	b.broker.UseLayer(b.layer.FDs)
	b.regain, err = sys.ShedCapabilities()
	if err != nil {
		return plan.Fail(plan.Setup, "shed the tracer's capabilities: %v", err)
	}
	if p.Network.Ask {
		if err := b.openKnocks(); err != nil {
			return plan.Fail(plan.Setup, "open the run's network: %v", err)
		}
	}
	if p.Guards.Loopback {
		if err := b.openDoors(p.Network.Granted()); err != nil {
			return plan.Fail(plan.Setup, "open the run's network: %v", err)
		}
	} else if p.Guards.Sockets == plan.SocketsBrokered {
		fd, err := unix.PidfdGetfd(b.pidfd, forkvm.ControlFD, 0)
		if err != nil {
			return b.refused(plan.Borrowing, "borrow a descriptor of the command's", err)
		}
		unix.Close(fd)
	}
	return nil
}

// refused blames the host only if the command's process is there to be refused:
// the kernel answers for a dying one with EPERM or EBADF.
func (b *sandbox) refused(ability plan.Ability, what string, err error) *plan.Failure {
	dead, _ := unix.Poll([]unix.PollFd{{Fd: int32(b.pidfd), Events: unix.POLLIN}}, 0) // If this fails, err stands.
	if dead > 0 || errors.Is(err, unix.EBADF) {
		err = unix.ESRCH
	}
	return plan.Fail(plan.Unavailable, "%s: %v", what, err).Lacking(ability)
}

func (b *sandbox) reported(failed forkvm.Report) *plan.Failure {
	return b.stepFailed(b.book.Step(failed.Values[0]), syscall.Errno(failed.Values[1]))
}

func (b *sandbox) stepFailed(step forkvm.Step, err error) *plan.Failure {
	var errno syscall.Errno
	errors.As(err, &errno)
	refusals := []syscall.Errno{unix.EPERM, unix.EACCES, unix.EINVAL, unix.ENOSYS, unix.ENOSPC, unix.EUSERS, unix.EROFS}
	if step.Isolates && b.book.Fail == 0 && slices.Contains(refusals, errno) {
		return plan.Fail(plan.Unavailable, "%s (%s): %v", step, b.isolation.Privilege, errno).Lacking(plan.Isolating)
	}
	return plan.Fail(plan.Setup, "%s: %v", step, err)
}

func (b *sandbox) destroy() {
	b.snapshot.close()
	b.pinned.Close()
	b.gateway.Close()
	b.tmpfs.Close()
	b.layer.Close()
	b.sink.Close()
	if b.pidfd >= 0 {
		_ = unix.PidfdSendSignal(b.pidfd, unix.SIGKILL, nil, 0) // It is still alive only if it never had a run.
		if b.broker != nil {
			_ = b.broker.Run(nil, nil) // Until its tracer has seen it die, its reaper cannot.
		}
		unix.Close(b.pidfd)
	}
	if b.children != nil {
		b.children.Close()
	}
	if b.reaper != 0 {
		sys.KillChild(b.reaper)
	}
}
