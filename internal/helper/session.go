//go:build linux && (amd64 || arm64)

package helper

import (
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/meter"
	"github.com/confine/confine/internal/observe"
	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/script"
	"github.com/confine/confine/internal/seccomp"
	"github.com/confine/confine/internal/sys"
	"github.com/confine/confine/internal/wire"
)

// session is one run, as the helper sees it.
type session struct {
	*Request
	supervisor *wire.Conn
	proven     func(plan.Isolation)
	done       chan struct{}
	// given came from the supervisor, gateway goes to it, and tmpfs stays here.
	given, gateway, tmpfs wire.Parcel

	ledger  plan.Ledger
	outcome plan.Outcome
	tracer  *observe.Tracer
	watch   meter.Watch
	// launchStep is the first step of the launch script.
	launchStep int32

	mu      sync.Mutex
	puppets *wire.Conn
	// launchCode is nil until the command has tried its canary.
	launchCode      []byte
	pid, pidfd      int
	started, killed bool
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
	s.mu.Unlock()
	if code != nil {
		_ = s.puppets.Write(code) // If the puppet is gone, its reaper reports that.
	}
}

// signal signals the command's process group. SIGKILL ends the run at any stage.
func (s *session) signal(signal syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if signal == unix.SIGKILL {
		s.killed, s.launchCode = true, nil
	}
	if s.pidfd < 0 {
		if s.killed && s.puppets != nil {
			s.puppets.Close()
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

// run is the whole life of the run, on the sandbox's thread.
func (s *session) run(b *sandbox, failure *plan.Failure) {
	defer close(s.done)
	s.mu.Lock()
	s.puppets = b.puppets
	s.mu.Unlock()
	var launchCode []byte
	if failure == nil {
		launchCode, failure = s.setUp(b)
	}
	s.given.Close()
	if failure != nil {
		s.outcome.Failure = failure
		s.signal(unix.SIGKILL)
	}
	if s.pidfd >= 0 {
		s.tend(b, launchCode)
	}
	s.outcome.Denials = s.ledger.List()
	_ = wire.Send(s.supervisor, &Notice{Kind: Done, Outcome: s.outcome}) // Nobody may be left to tell.

	s.gateway.Close()
	s.tmpfs.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pidfd >= 0 {
		unix.Close(s.pidfd)
	}
	s.pidfd, s.puppets = -1, nil
}

// setUp takes the command's process as far as its canary, and returns the script that would start it.
func (s *session) setUp(b *sandbox) ([]byte, *plan.Failure) {
	p := &s.Plan
	var maker wire.Parcel
	defer func() { s.gateway.FDs = append(s.gateway.FDs, maker.FDs...) }()
	if p.Network.Granted() {
		pair, err := wire.Pair()
		if err != nil {
			return nil, plan.Fail(plan.Setup, "start the maker of sockets: %v", err)
		}
		s.given.FDs, maker.FDs = append(s.given.FDs, pair[0]), pair[1:]
	}
	if failure := b.send(func(code *script.Script) { build(code, s.Request, len(s.given.FDs)) }); failure != nil {
		return nil, failure
	}
	_ = b.puppets.Write([]byte{0}, s.given.FDs...) // As in send.

	// These are made while the reaper mounts.
	table := seccomp.For(p.Guards)
	sealCode, failure := b.assemble(func(code *script.Script) { seal(code, p, table.Compile()) })
	if failure != nil {
		return nil, failure
	}
	s.launchStep = b.book.Next()
	launchCode, failure := b.assemble(func(code *script.Script) { launch(code, p) })
	if failure == nil {
		failure = s.awaitCommand(b)
	}
	if failure == nil {
		failure = s.attach(table)
	}
	if failure == nil {
		_ = b.puppets.Write(sealCode) // As in send.
	}
	return launchCode, failure
}

func (s *session) awaitCommand(b *sandbox) *plan.Failure {
	for {
		var report sys.Report
		b.puppets.Await()
		parcel, err := b.puppets.Read(sys.View(&report))
		switch {
		case err != nil:
			return plan.Fail(plan.Setup, "the reaper ended during set-up: %v", err)
		case report.Kind == reportResolver:
			s.gateway = parcel
			continue
		case report.Kind == sys.ReportFailed:
			return b.stepFailed(b.book.Step(report.Values[0]), syscall.Errno(report.Values[1]))
		case report.Kind != reportForked:
			return plan.Fail(plan.Setup, "the command's process ended during set-up")
		}
		s.tmpfs = parcel
		pidfd, err := unix.PidfdOpen(parcel.Pid, 0)
		if err != nil {
			return s.explainLoss(b, err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.pid, s.pidfd = parcel.Pid, pidfd; s.killed {
			return plan.Fail(plan.Canceled, "the run was ended during set-up")
		}
		return nil
	}
}

// explainLoss finds out why the command's process could not be held.
func (s *session) explainLoss(b *sandbox, err error) *plan.Failure {
	var report sys.Report
	if errors.Is(err, unix.ESRCH) {
		if _, err := b.puppets.Read(sys.View(&report)); err == nil && report.Kind == sys.ReportFailed {
			return b.stepFailed(b.book.Step(report.Values[0]), syscall.Errno(report.Values[1]))
		}
	}
	return plan.Fail(plan.Setup, "hold the command's process: %v", err)
}

// attach puts the command's process under the tracer and the meter.
func (s *session) attach(table *seccomp.Table) *plan.Failure {
	p := &s.Plan
	if p.Limits.Memory != 0 {
		s.watch.Cgroup = meter.Enclose(s.pid, p.Limits.Memory)
	}
	if !p.Guards.Trace {
		return nil
	}
	var err error
	if s.tracer, err = observe.Attach(s.pid, p, table, &s.ledger); err != nil {
		return plan.Fail(plan.Unavailable, "trace the command: %v", err).Lacking(plan.Tracing)
	}
	if err := sys.ShedCapabilities(); err != nil {
		return plan.Fail(plan.Setup, "shed the tracer's capabilities: %v", err)
	}
	if p.Guards.Sockets == plan.SocketsBrokered {
		fd, err := unix.PidfdGetfd(s.pidfd, sys.ControlFD, 0)
		if err != nil {
			return plan.Fail(plan.Unavailable, "borrow a descriptor of the command's: %v", err).Lacking(plan.Borrowing)
		}
		unix.Close(fd)
	}
	return nil
}

// tend returns when the whole tree is dead.
func (s *session) tend(b *sandbox, launchCode []byte) {
	s.watch.Limits, s.watch.Tmpfs, s.watch.Tree = s.Plan.Limits, s.tmpfs.FDs, meter.Descendants(b.reaper)
	s.watch.Exceeded = func(limit plan.Feature) {
		s.limitHit(limit)
		s.signal(unix.SIGKILL)
	}
	if s.tracer == nil {
		s.watch.Start()
		s.follow(b, launchCode)
	} else {
		s.watch.Tree = s.tracer.Processes
		s.watch.Start()
		var following sync.WaitGroup
		following.Go(func() { s.follow(b, launchCode) })
		err := s.tracer.Run()
		if following.Wait(); err != nil {
			s.outcome.Failure = plan.Fail(plan.Internal, "%v", err)
		}
	}
	s.account()
}

// follow reads the puppets' reports until the reaper has swept.
func (s *session) follow(b *sandbox, launchCode []byte) {
	out, stillborn := &s.outcome, false
	defer func() {
		s.signal(unix.SIGKILL)
		s.mu.Lock()
		defer s.mu.Unlock()
		out.Started = s.started && !stillborn
	}()
	for {
		var report sys.Report
		if _, err := b.puppets.Read(sys.View(&report)); err != nil {
			if out.Failure == nil {
				out.Failure = plan.Fail(plan.Internal, "the reaper ended before the run did: %v", err)
			}
			return
		}
		switch v := report.Values; report.Kind {
		case reportCanary:
			s.offer(launchCode, syscall.Errno(max(-v[0], 0)))
		case sys.ReportFailed:
			// A process that died of a failed step cannot be traced either, which is no fault of the host's.
			out.Failure, stillborn = b.stepFailed(b.book.Step(v[0]), syscall.Errno(v[1])), v[0] >= s.launchStep
			s.signal(unix.SIGKILL)
		case reportNoExec:
			out.Failure, stillborn = plan.ExecFailure(&s.Plan, syscall.Errno(-v[0])), true
		case reportChild:
			s.noteChild(v[0], int(v[1]))
		case reportSwept:
			out.CPU = time.Duration(v[0]+v[2])*time.Second + time.Duration(v[1]+v[3])*time.Microsecond
			out.PeakMemory, out.MemoryMethod = int64(v[4])<<10, plan.ByRusage
			return
		}
	}
}

// offer tells the supervisor that the command is ready to be checked and started.
func (s *session) offer(launchCode []byte, canary syscall.Errno) {
	s.mu.Lock()
	if !s.killed {
		s.launchCode = launchCode
	}
	s.mu.Unlock()
	if wire.Send(s.supervisor, &Notice{Kind: Ready, Pid: s.pid, CanaryErrno: canary}, s.gateway.FDs...) != nil {
		s.signal(unix.SIGKILL)
	}
	s.gateway.Close()
	s.gateway.FDs = nil
	s.proven(s.Plan.Isolation)
}

func (s *session) noteChild(code int32, status int) {
	switch code {
	case childStopped, childTrapped:
		_ = wire.Send(s.supervisor, &Notice{Kind: Stopped}) // obey sees a closed socket.
	case childExited:
		s.outcome.Exited, s.outcome.Code = true, status
	default:
		s.outcome.Signal = status
	}
}

// account completes the usage, and reports the limits that show only at the end.
func (s *session) account() {
	out, limits := &s.outcome, s.Plan.Limits
	sampled := s.watch.Stop()
	if s.tracer != nil {
		// The reaper's figure misses children that nobody waited for.
		_, cpu := s.tracer.Processes()
		out.CPU = max(out.CPU, cpu)
	} else if syscall.Signal(out.Signal) == unix.SIGXFSZ && limits.FileSize != 0 {
		s.limitHit(plan.MaxFileSize)
	}
	switch cgroup := s.watch.Cgroup; {
	case cgroup != nil:
		peak, exceeded := cgroup.Usage()
		cgroup.Remove()
		if out.MemoryMethod = plan.ByCgroup; peak != 0 {
			out.PeakMemory = peak
		}
		if exceeded {
			s.limitHit(plan.MaxMemory)
		}
	case limits.Memory != 0:
		if out.MemoryMethod = plan.BySampling; sampled != 0 {
			out.PeakMemory = sampled
		}
	}
	if slices.ContainsFunc(s.tmpfs.FDs, isFull) {
		s.limitHit(plan.TmpfsSize)
	}
}

func isFull(tmpfs int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(tmpfs, &fs) == nil && (fs.Bavail == 0 || fs.Ffree == 0)
}

func (s *session) limitHit(limit plan.Feature) { s.ledger.Add(s.Plan.Limits.LimitHit(limit)) }
