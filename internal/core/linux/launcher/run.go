//go:build linux && (amd64 || arm64)

package launcher

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/broker"
	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/meter"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// run is one sandbox's life, as the helper sees it.
type run struct {
	*Request
	supervisor *wire.Conn
	done       chan struct{}
	// given holds the descriptors that came with the request.
	given wire.Parcel

	// session is nil unless the sandbox serves many commands.
	session *session

	// atLeisure says that no other run is likely to follow at once.
	atLeisure bool

	box     *sandbox
	outcome plan.Outcome
	watch   meter.Watch
	// reporter is nil in a run that is not traced.
	reporter broker.Reporter
	// launchStep is the first step of the launch script.
	launchStep int32

	mu       sync.Mutex
	children *wire.Conn
	// launchCode is nil until the command has tried its canary.
	launchCode      forkvm.Code
	pid, pidfd      int
	started, killed bool
	// listener holds the filter's listener, if it has one, until the command starts.
	listener wire.Parcel
	// forced says that the reaper had to be killed.
	forced bool
}

// obey carries out the supervisor's orders until its socket closes.
func (r *run) obey() {
	for {
		order, parcel, err := wire.Receive[Order](r.supervisor)
		switch {
		case err != nil:
			r.signal(unix.SIGKILL)
			return
		case order.Start:
			r.start()
		case order.Holders:
			go r.tellHolders(parcel.FDs[0])
		case order.Command, order.Terminal:
			go r.session.serve(order, parcel.FDs[0])
		default:
			r.signal(order.Signal)
		}
	}
}

func (r *run) start() {
	r.mu.Lock()
	code := r.launchCode
	r.launchCode, r.started = nil, r.started || code != nil
	listener := r.listener.FDs
	if code != nil {
		r.listener.FDs = nil
	}
	r.mu.Unlock()
	if code == nil {
		return
	}
	_ = r.children.WriteAll(code) // If the child is gone, its reaper reports that.
	for _, fd := range listener {
		r.box.broker.Tracer().Listen(fd)
	}
}

// takeListener lets the canary's call through. A thread for the listener is started
// only with the command: it would hold one of Go's processors, which set-up needs.
func (r *run) takeListener(parcel wire.Parcel) {
	var canary sys.Notification
	if listener := sys.Listener(parcel.FDs[0]); seccomp.For(r.Plan.Guards).NotifiesPaths() && listener.Receive(&canary) {
		listener.Continue(canary.ID)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener = parcel
}

// signal signals the command's process group. SIGKILL ends the run at any stage.
func (r *run) signal(signal syscall.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if signal == unix.SIGKILL && r.pidfd >= 0 && r.box.broker != nil {
		r.box.broker.Tracer().Abort()
	} else if signal == unix.SIGKILL && r.started && !r.killed {
		time.AfterFunc(reaperPatience, r.killReaper)
	}
	if signal == unix.SIGKILL {
		r.killed, r.launchCode = true, nil
	}
	if r.pidfd < 0 {
		if r.killed && r.children != nil {
			r.children.Close()
		}
		return
	}
	signalGroup(r.pid, r.pidfd, signal)
}

// signalGroup signals the group that a process leads, or else that process. SIGKILL is for the process alone.
func signalGroup(pid, pidfd int, signal syscall.Signal) {
	// While the descriptor's process exists, the number is still its own.
	group, err := unix.Getpgid(pid)
	if err == nil && group == pid && signal != unix.SIGKILL && unix.PidfdSendSignal(pidfd, 0, nil, 0) == nil {
		_ = unix.Kill(-group, signal) // These fail only for the dead.
	} else {
		_ = unix.PidfdSendSignal(pidfd, signal, nil, 0)
	}
}

// reaperPatience is how long an untraced run's reaper has to sweep after a kill.
// It never learns of a death that a debugger inside the run holds back.
const reaperPatience = 250 * time.Millisecond

// killReaper ends pid 1, and so every process of the run.
func (r *run) killReaper() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pidfd >= 0 {
		r.forced = true
		_ = unix.Kill(r.box.reaper, unix.SIGKILL) // It is reaped only after the run.
	}
}

// live is the whole life of the run, on the sandbox's thread.
func (r *run) live(b *sandbox) {
	defer close(r.done)
	r.mu.Lock()
	r.box, r.children = b, b.children
	r.mu.Unlock()
	launchCode, failure := r.setUp(b)
	r.given.Close()
	if failure != nil {
		r.outcome.Failure = failure
		r.signal(unix.SIGKILL)
	}
	if b.pidfd >= 0 {
		r.tend(b, launchCode)
	}
	r.session.end()
	_ = wire.Send(r.supervisor, &Notice{Kind: Done, Outcome: r.outcome}) // Nobody may be left to tell.

	r.mu.Lock()
	defer r.mu.Unlock()
	r.listener.Close()
	r.pidfd, r.children, r.listener = -1, nil, wire.Parcel{}
}

// setUp takes the command's process as far as its canary, and returns the script that would start it.
func (r *run) setUp(b *sandbox) (forkvm.Code, *plan.Failure) {
	p, streams, terminal := &r.Plan, r.given.FDs, []int(nil)
	if r.Terminal {
		streams, terminal = streams[:len(streams)-1], streams[len(streams)-1:]
	}
	if b.failure == nil && !b.prepared {
		b.failure = b.prepare(&p.Sandbox, terminal)
	}
	r.mu.Lock()
	killed := r.killed
	r.pid, r.pidfd = b.pid, b.pidfd
	r.mu.Unlock()
	switch {
	case b.failure != nil:
		return nil, b.failure
	case killed:
		return nil, plan.Fail(plan.Canceled, "the run was ended during set-up")
	case p.Limits.Memory != 0:
		r.watch.Exempt(streams)
		var elsewhere sync.WaitGroup // This thread has shed the capability to read root's mark of delegation.
		elsewhere.Go(func() { r.watch.Cgroup = meter.Enclose(b.pid, p.Limits.Memory) })
		elsewhere.Wait()
	}
	prove := func(code *forkvm.Script) {
		if p.Guards.Listen || p.Guards.Supply {
			setup.HandOverListener(code)
		}
		setup.TryCanary(code, &p.Command, r.Streams, len(streams))
	}
	if failure := b.send(prove, streams...); failure != nil {
		return nil, failure
	}
	r.launchStep = b.book.Next()
	if r.session != nil {
		return b.assemble(setup.Spawn)
	}
	return b.assemble(func(code *forkvm.Script) { setup.Launch(code, p) })
}

// tend returns when the whole tree is dead.
func (r *run) tend(b *sandbox, launchCode forkvm.Code) {
	r.watch.Limits, r.watch.Tmpfs, r.watch.Tree = r.Plan.Limits, r.box.tmpfs.FDs, meter.Descendants(b.reaper)
	r.watch.Exceeded = r.exceeded
	if r.box.broker == nil {
		r.watch.Start()
		r.follow(b, launchCode)
	} else {
		r.watch.Tree, r.watch.Traced, r.watch.Births = b.broker.Tracer().Processes, true, b.broker.Tracer().Births()
		r.watch.Start()
		if newReporter != nil {
			r.reporter = newReporter(broker.Run{Plan: &r.Plan.Sandbox, Born: b.broker.Tracer().Born, Denied: r.deny})
		}
		var following sync.WaitGroup
		following.Go(func() { r.follow(b, launchCode) })
		err := b.broker.Run(&r.watch, r.reporter)
		following.Wait()
		if err != nil {
			r.outcome.Failure = plan.Fail(plan.Internal, "%v", err)
		}
	}
	r.account()
}

func (r *run) deny(d plan.Denial) {
	_ = wire.Send(r.supervisor, &Notice{Kind: Denied, Denial: d}) // obey sees a closed socket.
}

// follow reads the children' reports until the reaper has swept.
func (r *run) follow(b *sandbox, launchCode forkvm.Code) {
	out, stillborn, listens := &r.outcome, false, false
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		out.Started = r.started && !stillborn
	}()
	for {
		var report forkvm.Report
		parcel, err := b.children.Read(sys.View(&report))
		if err != nil {
			r.lostReaper(err)
			return
		}
		switch v := report.Values; report.Kind {
		case setup.ReportListener:
			r.takeListener(parcel)
			listens = true
		case setup.ReportCanary:
			if r.Plan.Guards.Supply && !listens {
				out.Failure = plan.Fail(plan.Unavailable, "get a seccomp listener: the host refuses it").Lacking(plan.Listening)
				r.signal(unix.SIGKILL)
				continue
			}
			r.session.begin()
			r.offer(launchCode, syscall.Errno(max(-v[0], 0)))
		case forkvm.ReportFailed:
			// A process that died of a failed step cannot be traced either, which is no fault of the host's.
			out.Failure, stillborn = b.reported(report), v[0] >= r.launchStep
			r.signal(unix.SIGKILL)
		case setup.ReportNoExec:
			out.Failure, stillborn = plan.ExecFailure(&r.Plan, syscall.Errno(-v[0])), true
		case setup.ReportChild:
			noteChild(out, r.supervisor, v)
		case setup.ReportSpawned, setup.ReportUsage, setup.ReportReaped:
			r.session.note(report)
		case setup.ReportStragglers:
			r.endStragglers()
		case setup.ReportSwept:
			noteUsage(out, v)
			return
		}
	}
}

// lostReaper ends a run whose reaper did not report a sweep, and waits until it is dead.
func (r *run) lostReaper(err error) {
	r.mu.Lock()
	forced := r.forced
	r.mu.Unlock()
	if out := &r.outcome; forced && !out.Exited {
		out.Signal, out.MemoryMethod = int(unix.SIGKILL), plan.ByRusage
	} else if !forced && out.Failure == nil {
		out.Failure = plan.Fail(plan.Internal, "the reaper ended before the run did: %v", err)
	}
	r.signal(unix.SIGKILL)
	r.killReaper()
	var info unix.Siginfo
	for errors.Is(unix.Waitid(unix.P_PID, r.box.reaper, &info, unix.WEXITED|unix.WNOWAIT|unix.WALL, nil), unix.EINTR) {
		continue
	}
}

// offer tells the supervisor that the command is ready to be checked and started.
func (r *run) offer(launchCode forkvm.Code, canary syscall.Errno) {
	r.mu.Lock()
	if !r.killed {
		r.launchCode = launchCode
	}
	r.mu.Unlock()
	if wire.Send(r.supervisor, &Notice{Kind: Ready, Pid: r.pid, CanaryErrno: canary}, r.box.gateway.FDs...) != nil {
		r.signal(unix.SIGKILL)
	}
	r.box.gateway.Close()
	r.box.gateway.FDs = nil
}

// noteChild takes the values of a report on the command's own process.
func noteChild(out *plan.Outcome, supervisor *wire.Conn, v [5]int32) {
	switch code, status := v[0], int(v[1]); code {
	case setup.ChildStopped, setup.ChildTrapped:
		_ = wire.Send(supervisor, &Notice{Kind: Stopped}) // Whoever reads the orders sees a closed socket.
	case setup.ChildExited:
		out.Exited, out.Code = true, status
	default:
		out.Signal = status
	}
}

func noteUsage(out *plan.Outcome, v [5]int32) {
	out.CPU = time.Duration(v[0]+v[2])*time.Second + time.Duration(v[1]+v[3])*time.Microsecond
	out.PeakMemory, out.MemoryMethod = int64(v[4])<<10, plan.ByRusage
}
