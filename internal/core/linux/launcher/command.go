//go:build linux && (amd64 || arm64)

package launcher

import (
	"cmp"
	"errors"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/broker"
	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// command is one command of a session, as the helper sees it.
type command struct {
	*Request
	channel
	in         *session
	family     sys.Family
	supervisor *wire.Conn
	given      wire.Parcel
	outcome    plan.Outcome
	// reaped is closed once the spawner's child has ended, as last says, or could not be made, as lost says.
	reaped chan struct{}
	last   [2]forkvm.Report
	lost   error
	// kill is closed when killed is set.
	kill chan struct{}

	mu sync.Mutex
	// launchCode is nil until the command has tried its canary.
	launchCode forkvm.Code
	pid, pidfd int
	// After ended, what is left of the command is the session's, and no order reaches it.
	started, killed, ended bool
}

// obey carries out the supervisor's orders until its socket closes.
func (c *command) obey() {
	for {
		order, _, err := wire.Receive[Order](c.supervisor)
		switch {
		case err != nil:
			c.signal(unix.SIGKILL)
			return
		case order.Start:
			c.start()
		default:
			c.signal(order.Signal)
		}
	}
}

func (c *command) start() {
	c.mu.Lock()
	code := c.launchCode
	c.launchCode, c.started = nil, c.started || code != nil
	c.mu.Unlock()
	if code != nil {
		// Another command can stop the process, and an order to kill it must still be heard.
		go func() { _ = c.children.WriteAll(code) }() // If the process is gone, its parent reports that.
	}
}

// signal signals the command's process group. SIGKILL ends all that the command has started.
func (c *command) signal(signal syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return
	}
	if c.pidfd >= 0 {
		signalGroup(c.pid, c.pidfd, signal)
	}
	if signal == unix.SIGKILL && !c.killed {
		c.killed, c.launchCode = true, nil
		close(c.kill)
	}
}

// live is the whole life of the command.
func (c *command) live() {
	wasFull := c.in.tmpfsIsFull()
	var branch broker.Reporter
	if c.in.reporter != nil {
		branch = c.in.reporter.Branch(c.family, c.deny)
	}
	launchCode, failure := c.setUp()
	c.given.Close()
	if failure == nil {
		c.await(launchCode)
	}
	c.outcome.Failure = cmp.Or(failure, c.outcome.Failure)
	if c.children != nil {
		c.children.Close()
	}
	if branch != nil {
		branch.Close()
	}
	if !wasFull && c.in.tmpfsIsFull() {
		c.deny(plan.LimitHit(plan.TmpfsSize))
	}
	c.finish()
}

// setUp takes the command's process as far as its canary, and returns the script that would start it.
func (c *command) setUp() (forkvm.Code, *plan.Failure) {
	far, err := c.open()
	if err != nil {
		return nil, plan.Fail(plan.Setup, "start the command's process: %v", err)
	}
	c.in.spawn(c, far)
	unix.Close(far)
	streams := c.given.FDs
	if c.Plan.Limits.Memory != 0 {
		c.in.watch.Exempt(streams)
	}
	if c.Terminal {
		last := len(streams) - 1
		if failure := c.send(setup.Lead, streams[last]); failure != nil {
			return nil, failure
		}
		streams = streams[:last]
	}
	prove := func(code *forkvm.Script) {
		setup.Introduce(code)
		setup.TryCanary(code, &c.Plan.Command, c.Streams, len(streams))
	}
	if failure := c.send(prove, streams...); failure != nil {
		return nil, failure
	}
	return c.assemble(func(code *forkvm.Script) { setup.Launch(code, &c.Plan) })
}

// await returns when the command's own process has ended. If that was killed, so has all that it started.
func (c *command) await(launchCode forkvm.Code) {
	ending := make(chan struct{})
	go func() {
		select {
		case <-c.reaped:
		case <-c.kill:
		case <-c.in.over:
		}
		c.children.CloseRead()
		close(ending)
	}()
	stillborn := c.follow(launchCode)
	<-ending

	c.mu.Lock()
	c.ended, c.outcome.Started = true, c.started && !stillborn
	killed := c.killed
	c.mu.Unlock()
	unix.Close(c.pidfd)
	out := &c.outcome
	if killed || c.Terminal && !out.Exited && out.Signal == 0 { // Without its leader, nobody would see it end.
		c.in.kill(c.family)
	}
	if isClosed(c.reaped) && c.lost != nil {
		out.Failure = plan.Fail(plan.Setup, "start the command's process: %v", c.lost)
		if errors.Is(c.lost, unix.EAGAIN) {
			c.deny(plan.LimitHit(plan.MaxProcs))
		}
	} else if isClosed(c.reaped) && !c.Terminal {
		noteUsage(out, c.last[0].Values)
		noteChild(out, c.supervisor, c.last[1].Values)
	}
	if !out.Exited && out.Signal == 0 {
		out.Signal, out.MemoryMethod = int(unix.SIGKILL), plan.ByRusage
	}
	c.account()
}

// account adds the limit that has ended the command, or the end of its session. The
// second holds whatever the status, as a shell can outlive its child by a moment.
func (c *command) account() {
	out := &c.outcome
	signal := syscall.Signal(out.Signal)
	if signal == unix.SIGXFSZ && c.in.reporter == nil && c.Plan.Limits.FileSize != 0 {
		c.deny(plan.LimitHit(plan.MaxFileSize))
	}
	if !c.in.isEnding() {
		return
	}
	<-c.in.over
	out.SessionEnded = true
	for _, limit := range c.in.limits {
		c.deny(plan.LimitHit(limit))
		whole := &c.in.outcome // It is the session that has passed the limit.
		out.CPU, out.PeakMemory, out.MemoryMethod = whole.CPU, whole.PeakMemory, whole.MemoryMethod
	}
	if !out.Started {
		out.Failure = sessionEnded()
	} else if signal == unix.SIGKILL && len(c.in.limits) == 0 {
		out.Failure = plan.Fail(plan.Canceled, "the command was killed, as its session has ended")
	}
}

// follow reads the reports of the command's process, and of its leader if it has one.
// It returns whether that process failed to run the program.
func (c *command) follow(launchCode forkvm.Code) (stillborn bool) {
	var inside int32 // the command's id in the session
	var usage forkvm.Report
	for {
		var report forkvm.Report
		parcel, err := c.children.Read(sys.View(&report))
		if err != nil {
			return stillborn
		}
		switch v := report.Values; {
		case report.Kind == setup.ReportForked && inside == 0:
			c.mu.Lock()
			inside, c.pid, c.pidfd, parcel.FDs = v[0], parcel.Pid, parcel.FDs[0], nil
			c.mu.Unlock()
		case report.Kind == setup.ReportCanary && launchCode != nil:
			c.offer(launchCode, syscall.Errno(max(-v[0], 0)))
			launchCode = nil
		case report.Kind == forkvm.ReportFailed && 0 <= v[0] && v[0] < c.book.Next():
			c.outcome.Failure, stillborn = stepFailure(c.book.Step(v[0]), syscall.Errno(v[1])), parcel.Pid == c.pid
		case report.Kind == setup.ReportNoExec:
			c.outcome.Failure, stillborn = plan.ExecFailure(&c.Plan, syscall.Errno(-v[0])), true
		case report.Kind == setup.ReportUsage:
			usage = report
		case report.Kind == setup.ReportReaped && v[2] == inside && c.Terminal:
			noteUsage(&c.outcome, usage.Values)
			noteChild(&c.outcome, c.supervisor, v)
		}
		parcel.Close()
	}
}

// stepFailure blames the request for a working folder, as only the session can tell whether it is there.
func stepFailure(step forkvm.Step, errno syscall.Errno) *plan.Failure {
	if step.What == setup.Entering {
		return plan.Fail(plan.Invalid, "use the working folder %q: %v", step.Path, errno)
	}
	return plan.Fail(plan.Setup, "%s: %v", step, errno)
}

// offer gives the process its family, and tells the supervisor that it is ready to be started.
func (c *command) offer(launchCode forkvm.Code, canary syscall.Errno) {
	// While the descriptor's process exists, the number is still its own.
	err := unix.PidfdSendSignal(c.pidfd, 0, nil, 0)
	if err == nil {
		err = c.family.Admit(c.pid)
	}
	if err == nil {
		c.mu.Lock()
		if !c.killed {
			c.launchCode = launchCode
		}
		c.mu.Unlock()
		err = wire.Send(c.supervisor, &Notice{Kind: Ready, Pid: c.pid, CanaryErrno: canary})
	}
	if err != nil {
		c.outcome.Failure = plan.Fail(plan.Setup, "hold the command's process: %v", err)
		c.signal(unix.SIGKILL)
	}
}

func (c *command) deny(d plan.Denial) {
	_ = wire.Send(c.supervisor, &Notice{Kind: Denied, Denial: d}) // obey sees a closed socket.
}

func (c *command) finish() {
	_ = wire.Send(c.supervisor, &Notice{Kind: Done, Outcome: c.outcome}) // Nobody may be left to tell.
}
