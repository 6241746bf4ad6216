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

// session is one run, as the helper sees it.
type session struct {
	*Request
	supervisor *wire.Conn
	done       chan struct{}
	// given holds the descriptors that came with the request.
	given wire.Parcel

	// atLeisure says that no other run is likely to follow at once.
	atLeisure bool

	box     *sandbox
	outcome plan.Outcome
	watch   meter.Watch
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
func (s *session) obey() {
	for {
		order, _, err := wire.Receive[Order](s.supervisor)
		switch {
		case err != nil:
			s.signal(unix.SIGKILL)
			return
		case order.Start:
			s.start()
		default:
			s.signal(order.Signal)
		}
	}
}

func (s *session) start() {
	s.mu.Lock()
	code := s.launchCode
	s.launchCode, s.started = nil, s.started || code != nil
	listener := s.listener.FDs
	if code != nil {
		s.listener.FDs = nil
	}
	s.mu.Unlock()
	if code == nil {
		return
	}
	_ = s.children.WriteAll(code) // If the child is gone, its reaper reports that.
	for _, fd := range listener {
		s.box.broker.Tracer().Listen(fd)
	}
}

// takeListener lets the canary's call through. A thread for the listener is started
// only with the command: it would hold one of Go's processors, which set-up needs.
func (s *session) takeListener(parcel wire.Parcel) {
	var canary sys.Notification
	if listener := sys.Listener(parcel.FDs[0]); seccomp.For(s.Plan.Guards).NotifiesPaths() && listener.Receive(&canary) {
		listener.Continue(canary.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener = parcel
}

// signal signals the command's process group. SIGKILL ends the run at any stage.
func (s *session) signal(signal syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if signal == unix.SIGKILL && s.pidfd >= 0 && s.box.broker != nil {
		s.box.broker.Tracer().Abort()
	} else if signal == unix.SIGKILL && s.started && !s.killed {
		time.AfterFunc(reaperPatience, s.killReaper)
	}
	if signal == unix.SIGKILL {
		s.killed, s.launchCode = true, nil
	}
	if s.pidfd < 0 {
		if s.killed && s.children != nil {
			s.children.Close()
		}
		return
	}
	// While the descriptor's process exists, the number is still its own.
	group, err := unix.Getpgid(s.pid)
	if err == nil && group == s.pid && signal != unix.SIGKILL && unix.PidfdSendSignal(s.pidfd, 0, nil, 0) == nil {
		_ = unix.Kill(-group, signal) // These fail only for the dead.
	} else {
		_ = unix.PidfdSendSignal(s.pidfd, signal, nil, 0)
	}
}

// reaperPatience is how long an untraced run's reaper has to sweep after a kill.
// It never learns of a death that a debugger inside the run holds back.
const reaperPatience = 250 * time.Millisecond

// killReaper ends pid 1, and so every process of the run.
func (s *session) killReaper() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pidfd >= 0 {
		s.forced = true
		_ = unix.Kill(s.box.reaper, unix.SIGKILL) // It is reaped only after the session.
	}
}

// run is the whole life of the run, on the sandbox's thread.
func (s *session) run(b *sandbox) {
	defer close(s.done)
	s.mu.Lock()
	s.box, s.children = b, b.children
	s.mu.Unlock()
	launchCode, failure := s.setUp(b)
	s.given.Close()
	if failure != nil {
		s.outcome.Failure = failure
		s.signal(unix.SIGKILL)
	}
	if b.pidfd >= 0 {
		s.tend(b, launchCode)
	}
	_ = wire.Send(s.supervisor, &Notice{Kind: Done, Outcome: s.outcome}) // Nobody may be left to tell.

	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener.Close()
	s.pidfd, s.children, s.listener = -1, nil, wire.Parcel{}
}

// setUp takes the command's process as far as its canary, and returns the script that would start it.
func (s *session) setUp(b *sandbox) (forkvm.Code, *plan.Failure) {
	p, streams, terminal := &s.Plan, s.given.FDs, []int(nil)
	if s.Terminal {
		streams, terminal = streams[:len(streams)-1], streams[len(streams)-1:]
	}
	if b.failure == nil && !b.prepared {
		b.failure = b.prepare(&p.Sandbox, terminal)
	}
	s.mu.Lock()
	killed := s.killed
	s.pid, s.pidfd = b.pid, b.pidfd
	s.mu.Unlock()
	switch {
	case b.failure != nil:
		return nil, b.failure
	case killed:
		return nil, plan.Fail(plan.Canceled, "the run was ended during set-up")
	case p.Limits.Memory != 0:
		s.watch.Exempt(streams)
		var elsewhere sync.WaitGroup // This thread has shed the capability to read root's mark of delegation.
		elsewhere.Go(func() { s.watch.Cgroup = meter.Enclose(b.pid, p.Limits.Memory) })
		elsewhere.Wait()
	}
	prove := func(code *forkvm.Script) {
		if p.Guards.Listen || p.Guards.Supply {
			setup.HandOverListener(code)
		}
		setup.TryCanary(code, &p.Command, s.Streams, len(streams))
	}
	if failure := b.send(prove, streams...); failure != nil {
		return nil, failure
	}
	s.launchStep = b.book.Next()
	return b.assemble(func(code *forkvm.Script) { setup.Launch(code, p) })
}

// tend returns when the whole tree is dead.
func (s *session) tend(b *sandbox, launchCode forkvm.Code) {
	s.watch.Limits, s.watch.Tmpfs, s.watch.Tree = s.Plan.Limits, s.box.tmpfs.FDs, meter.Descendants(b.reaper)
	s.watch.Exceeded = s.exceeded
	if s.box.broker == nil {
		s.watch.Start()
		s.follow(b, launchCode)
	} else {
		s.watch.Tree, s.watch.Traced = b.broker.Tracer().Processes, true
		s.watch.Start()
		var following sync.WaitGroup
		following.Go(func() { s.follow(b, launchCode) })
		err := b.broker.Run(&s.watch, s.reporter())
		following.Wait()
		if err != nil {
			s.outcome.Failure = plan.Fail(plan.Internal, "%v", err)
		}
	}
	s.account()
}

func (s *session) reporter() broker.Reporter {
	if newReporter == nil {
		return nil
	}
	return newReporter(broker.Run{Plan: &s.Plan.Sandbox, Born: s.box.broker.Tracer().Born, Denied: s.deny})
}

func (s *session) deny(d plan.Denial) {
	_ = wire.Send(s.supervisor, &Notice{Kind: Denied, Denial: d}) // obey sees a closed socket.
}

// follow reads the children' reports until the reaper has swept.
func (s *session) follow(b *sandbox, launchCode forkvm.Code) {
	out, stillborn, listens := &s.outcome, false, false
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		out.Started = s.started && !stillborn
	}()
	for {
		var report forkvm.Report
		parcel, err := b.children.Read(sys.View(&report))
		if err != nil {
			s.lostReaper(err)
			return
		}
		switch v := report.Values; report.Kind {
		case setup.ReportListener:
			s.takeListener(parcel)
			listens = true
		case setup.ReportCanary:
			if s.Plan.Guards.Supply && !listens {
				out.Failure = plan.Fail(plan.Unavailable, "get a seccomp listener: the host refuses it").Lacking(plan.Listening)
				s.signal(unix.SIGKILL)
				continue
			}
			s.offer(launchCode, syscall.Errno(max(-v[0], 0)))
		case forkvm.ReportFailed:
			// A process that died of a failed step cannot be traced either, which is no fault of the host's.
			out.Failure, stillborn = b.reported(report), v[0] >= s.launchStep
			s.signal(unix.SIGKILL)
		case setup.ReportNoExec:
			out.Failure, stillborn = plan.ExecFailure(&s.Plan, syscall.Errno(-v[0])), true
		case setup.ReportChild:
			s.noteChild(v[0], int(v[1]))
		case setup.ReportStragglers:
			s.endStragglers()
		case setup.ReportSwept:
			out.CPU = time.Duration(v[0]+v[2])*time.Second + time.Duration(v[1]+v[3])*time.Microsecond
			out.PeakMemory, out.MemoryMethod = int64(v[4])<<10, plan.ByRusage
			return
		}
	}
}

// lostReaper ends a run whose reaper did not report a sweep, and waits until it is dead.
func (s *session) lostReaper(err error) {
	s.mu.Lock()
	forced := s.forced
	s.mu.Unlock()
	if out := &s.outcome; forced && !out.Exited {
		out.Signal, out.MemoryMethod = int(unix.SIGKILL), plan.ByRusage
	} else if !forced && out.Failure == nil {
		out.Failure = plan.Fail(plan.Internal, "the reaper ended before the run did: %v", err)
	}
	s.signal(unix.SIGKILL)
	s.killReaper()
	var info unix.Siginfo
	for errors.Is(unix.Waitid(unix.P_PID, s.box.reaper, &info, unix.WEXITED|unix.WNOWAIT|unix.WALL, nil), unix.EINTR) {
		continue
	}
}

// offer tells the supervisor that the command is ready to be checked and started.
func (s *session) offer(launchCode forkvm.Code, canary syscall.Errno) {
	s.mu.Lock()
	if !s.killed {
		s.launchCode = launchCode
	}
	s.mu.Unlock()
	if wire.Send(s.supervisor, &Notice{Kind: Ready, Pid: s.pid, CanaryErrno: canary}, s.box.gateway.FDs...) != nil {
		s.signal(unix.SIGKILL)
	}
	s.box.gateway.Close()
	s.box.gateway.FDs = nil
}

func (s *session) noteChild(code int32, status int) {
	switch code {
	case setup.ChildStopped, setup.ChildTrapped:
		_ = wire.Send(s.supervisor, &Notice{Kind: Stopped}) // obey sees a closed socket.
	case setup.ChildExited:
		s.outcome.Exited, s.outcome.Code = true, status
	default:
		s.outcome.Signal = status
	}
}
