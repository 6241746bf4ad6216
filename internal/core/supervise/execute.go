//go:build linux && (amd64 || arm64)

package supervise

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/core/linux/loopback"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// link is the supervisor's side of the conversation with the helper.
type link struct {
	*control
	conn *wire.Conn
	// launcher is nil in a process that is its own helper.
	launcher *launcher.Launcher
	gateway  *gateway.Gateway
	maker    launcher.SocketMaker
	// over is closed when the tree is dead.
	over chan struct{}
	// started is set once the command may have begun, and abandoned once the
	// supervisor has stopped waiting for the helper.
	started, abandoned atomic.Bool
	// lost says that the conversation broke off.
	lost bool
}

// execute tries once more if the launcher is lost before the command can have begun.
func execute(c *control) plan.Outcome {
	l := newLink(c)
	if c.In != nil {
		return c.In.execute(l)
	}
	outcome := l.execute()
	lostEarly := l.lost && !outcome.Started && outcome.Failure.Code != plan.Canary
	if lostEarly && l.launcher != nil && c.end.Err() == nil {
		l.launcher.Retire()
		return newLink(c).execute()
	}
	return outcome
}

func newLink(c *control) *link {
	return &link{control: c, over: make(chan struct{})}
}

func (l *link) execute() plan.Outcome {
	var err error
	l.conn, l.launcher, err = launcher.Connect()
	if err != nil {
		return plan.Outcome{Failure: plan.Fail(plan.Setup, "%v", err)}
	}
	outcome := l.follow()
	if maker := l.maker.Conn; maker != nil {
		defer maker.Close()
		// The gateway may ask it how the last connections ended, and must not wait for ever.
		defer time.AfterFunc(time.Second, maker.Close).Stop()
	}
	if l.gateway != nil {
		l.gateway.Close()
	}
	return outcome
}

// follow takes the job from its request to its end, and closes the connection.
func (l *link) follow() plan.Outcome {
	defer l.conn.Close()
	go l.watch()
	outcome := l.converse()
	close(l.over)
	if !l.started.Load() && canaryIsThere(l.Plan) { // A run that ended early may not have told of it.
		outcome.Failure = checkCanary(l.Plan, 0)
	}
	return outcome
}

func (l *link) converse() plan.Outcome {
	if err := l.request(); err != nil {
		return l.lose(fmt.Errorf("send the plan: %w", err))
	}
	runtime.Gosched() // A helper in this process goes first, and the rest is done while it works.
	l.meanwhile()
	var inspection inspection
	if l.In == nil {
		inspection = newInspection(l.Plan.Isolation)
	}
	for {
		notice, parcel, err := wire.Receive[launcher.Notice](l.conn)
		switch {
		case err != nil:
			return l.lose(err)
		case notice.Kind == launcher.Ready:
			if failure := l.admit(notice, parcel, inspection); failure != nil {
				return plan.Outcome{Failure: failure} // Closing the socket kills the held process.
			}
			if l.end.Err() == nil {
				l.started.Store(true)
				l.begin()
				l.order(launcher.Order{Start: true})
				if l.Opens != nil {
					l.Opens.open(l)
				} else {
					go l.passSignals()
				}
			}
		case notice.Kind == launcher.Stopped && l.Stopped != nil:
			l.Stopped()
		case notice.Kind == launcher.Denied:
			l.pass(notice.Denial)
		case notice.Kind == launcher.Done:
			return notice.Outcome
		}
	}
}

// pass hands on a denial of the helper's, unless it is an attempt that the gateway carried.
func (l *link) pass(d plan.Denial) {
	refused := true
	if l.gateway != nil {
		d, refused = l.gateway.Review(d)
	}
	if refused {
		l.Denied(d)
	}
}

func (l *link) request() error {
	req := launcher.Request{Plan: *l.Plan, Terminal: l.Terminal != nil}
	if l.In != nil {
		req.Plan = plan.Plan{Command: l.Plan.Command}
	}
	var fds []int
	for i, file := range slices.Concat(l.files[:], l.passed, []*os.File{l.Terminal}) {
		if file == nil {
			continue
		}
		fds = append(fds, int(file.Fd()))
		if i < len(req.Streams) {
			req.Streams[i] = true
		}
	}
	defer runtime.KeepAlive(l.control)
	return wire.Send(l.conn, &req, fds...)
}

// admit checks the held process, and opens its network.
func (l *link) admit(notice *launcher.Notice, parcel wire.Parcel, inspection inspection) *plan.Failure {
	failure := checkCanary(l.Plan, notice.CanaryErrno)
	if l.In != nil {
		l.In.noteFamily(l, notice.Pid)
		return failure // The rest was checked in its parent, and no process can undo it.
	}
	if failure == nil {
		failure = inspection.check(notice.Pid)
	}
	if failure != nil || !l.Plan.HasGateway() {
		parcel.Close()
		return failure
	}
	defer l.takeKnocks(&parcel)()
	inside := gateway.Inside{DNS: parcel.FDs[0]}
	if l.Opens != nil {
		inside.Blame = l.Opens.blameFor(l)
	}
	if l.Plan.Guards.Loopback {
		inside.Doors, inside.DNSTag = &l.maker, loopback.TagSize
	}
	grants, err := Grants(l.Plan.Network)
	grants.Inspector, grants.Asker = l.Inspector, l.Asker
	if err == nil && l.Plan.Network.Granted() {
		l.maker.Conn, err = wire.Open(parcel.FDs[1])
		inside.Socket = l.maker.Socket
	}
	if err != nil {
		unix.Close(inside.DNS)
	} else {
		l.gateway, err = gateway.Start(grants, inside, l.Denied)
	}
	if err != nil {
		return plan.Fail(plan.Setup, "open the run's network: %v", err)
	}
	l.Gate.join(l.gateway)
	return nil
}

func (l *link) order(order launcher.Order) {
	_ = wire.Send(l.conn, &order) // If the helper is gone, converse finds that.
}

func (l *link) passSignals() {
	for signals := l.Signals; signals != nil; {
		var received os.Signal
		var open bool
		select {
		case received, open = <-signals:
		case <-l.over:
		}
		if !open {
			return
		}
		if signal, ok := received.(syscall.Signal); ok {
			l.order(launcher.Order{Signal: signal})
		}
	}
}
