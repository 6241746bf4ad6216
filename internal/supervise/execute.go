//go:build linux && (amd64 || arm64)

package supervise

import (
	"context"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/gateway"
	"github.com/confine/confine/internal/helper"
	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/wire"
)

// killPatience is how long a killed tree may take to die. Only a process stuck
// in the kernel, on a dead file system say, takes longer.
const killPatience = 30 * time.Second

// link is the supervisor's side of the conversation with the helper.
type link struct {
	*control
	conn    *wire.Conn
	ledger  plan.Ledger
	gateway *gateway.Gateway
	maker   helper.SocketMaker
	// over is closed when the tree is dead.
	over chan struct{}
}

func execute(c *control) plan.Outcome {
	conn, err := helper.Connect()
	if err != nil {
		return plan.Outcome{Failure: plan.Fail(plan.Setup, "%v", err)}
	}
	defer conn.Close()
	l := &link{control: c, conn: conn, ledger: plan.Ledger{Tolerate: c.Plan.Tolerate}, over: make(chan struct{})}
	defer context.AfterFunc(c.end, l.kill)()
	outcome := l.converse()
	close(l.over)
	if l.maker.Conn != nil {
		l.maker.Conn.Close()
	}
	if l.gateway != nil {
		l.gateway.Close()
	}
	for _, d := range outcome.Denials {
		refused := true
		if l.gateway != nil {
			d, refused = l.gateway.Judge(d)
		}
		if refused {
			l.ledger.Add(d)
		}
	}
	outcome.Denials = l.ledger.List()
	return outcome
}

func (l *link) converse() plan.Outcome {
	if err := l.request(); err != nil {
		return plan.Outcome{Failure: plan.Fail(plan.Setup, "send the plan to the helper: %v", err)}
	}
	runtime.Gosched() // A helper in this process goes first, and the rest is done while it works.
	l.meanwhile()
	started, inspection := false, newInspection(l.Plan.Isolation)
	for {
		notice, parcel, err := wire.Receive[helper.Notice](l.conn)
		switch {
		case err != nil && started:
			return plan.Outcome{Started: true, Failure: plan.Fail(plan.Internal, "lost the helper during the run: %v", err)}
		case err != nil:
			return plan.Outcome{Failure: plan.Fail(plan.Setup, "lost the helper during set-up: %v", err)}
		case notice.Kind == helper.Ready:
			if failure := l.admit(notice, parcel, inspection); failure != nil {
				return plan.Outcome{Failure: failure} // Closing the socket kills the held process.
			}
			if started = l.end.Err() == nil; started {
				l.begin()
				l.order(helper.Order{Start: true})
				go l.passSignals()
			}
		case notice.Kind == helper.Stopped && l.Stopped != nil:
			l.Stopped()
		case notice.Kind == helper.Done:
			return notice.Outcome
		}
	}
}

func (l *link) request() error {
	req := helper.Request{Plan: *l.Plan, Terminal: l.Terminal != nil}
	var fds []int
	for i, file := range append(l.files[:], l.Terminal) {
		if file == nil {
			continue
		}
		if fds = append(fds, int(file.Fd())); i < len(req.Streams) {
			req.Streams[i] = true
		}
	}
	defer runtime.KeepAlive(l.control)
	return wire.Send(l.conn, &req, fds...)
}

// admit checks the held process, and opens its network.
func (l *link) admit(notice *helper.Notice, parcel wire.Parcel, inspection inspection) *plan.Failure {
	failure := checkCanary(l.Plan, notice.CanaryErrno)
	if failure == nil {
		failure = inspection.check(notice.Pid)
	}
	if failure != nil || !l.Plan.Isolation.OwnNetwork {
		parcel.Close()
		return failure
	}
	inside := gateway.Inside{DNS: parcel.FDs[0]}
	grants, err := Grants(l.Plan.Network)
	if err == nil && l.Plan.Network.Granted() {
		l.maker.Conn, err = wire.Open(parcel.FDs[1])
		inside.Socket = l.maker.Socket
	}
	if err != nil {
		unix.Close(inside.DNS)
	} else {
		l.gateway, err = gateway.Start(grants, inside, l.ledger.Add)
	}
	if err != nil {
		return plan.Fail(plan.Setup, "open the run's network: %v", err)
	}
	return nil
}

func (l *link) order(order helper.Order) {
	_ = wire.Send(l.conn, &order) // If the helper is gone, converse finds that.
}

func (l *link) kill() {
	patience := killPatience
	if context.Cause(l.end) == errSlowSetup { //nolint:errorlint // The cause is never wrapped.
		patience = 100 * time.Millisecond
	}
	giveUp := time.AfterFunc(patience, l.conn.Close)
	defer giveUp.Stop()
	l.order(helper.Order{Signal: unix.SIGKILL})
	<-l.over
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
			l.order(helper.Order{Signal: signal})
		}
	}
}
