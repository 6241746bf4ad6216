package gateway

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

const (
	// maxConnections bounds the connections open at once in one run. Each costs
	// the caller two descriptors.
	maxConnections = 2048
	// grace bounds the wait for data that was sent before an end.
	grace = time.Second
)

// side says who makes the connections that a listener accepts.
type side bool

const (
	fromRun  side = true
	fromHost side = false
)

// stream is a TCP connection, or what stands in for one.
type stream interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
	// SetLinger with zero has Close reset the connection.
	SetLinger(seconds int) error
}

// listener accepts streams.
type listener interface {
	net.Listener
	syscall.Conn
	SetDeadline(time.Time) error
}

// connector makes the far end for an accepted connection.
type connector func(ctx context.Context, accepted stream) (stream, error)

// relay accepts connections, joins each to its far end, and owns them all.
type relay struct {
	deny func(plan.Denial)
	// blame is nil unless the run has several commands.
	blame Blame
	// ending is done when the run has ended, and ended when the grace has too.
	ending, ended context.Context
	begin, finish context.CancelFunc
	tasks         sync.WaitGroup
	open          atomic.Int32
	mover         mover
}

func newRelay(deny func(plan.Denial)) *relay {
	r := &relay{deny: deny}
	r.ending, r.begin = context.WithCancel(context.Background())
	r.ended, r.finish = context.WithCancel(context.Background())
	return r
}

// close delivers what the run has sent, within the grace, and releases everything.
func (r *relay) close() {
	timer := time.AfterFunc(grace, r.finish)
	r.begin()
	r.tasks.Wait()
	timer.Stop()
	r.finish()
	r.mover.close()
}

// report passes on an error if the policy caused it. The network's own failures
// are the command's to see, and are not denials.
func (r *relay) report(client net.Addr, err error) {
	if refused, ok := errors.AsType[refusal](err); ok {
		_, deny := r.listenerFor(client)
		deny(refused.Denial)
	}
}

// serve takes ownership of l and accepts from it until the run ends.
func (r *relay) serve(l listener, from side, connect connector) {
	r.tasks.Go(func() {
		defer l.Close()
		// Deadlines fail only on a closed listener, and Accept then says so.
		context.AfterFunc(r.ending, func() { _ = l.SetDeadline(longAgo()) })
		for r.ending.Err() == nil {
			r.accept(l, from, connect)
		}
		// A command can connect, send and exit before it is accepted.
		for from == fromRun && r.ended.Err() == nil && hasBacklog(l) {
			_ = l.SetDeadline(time.Now().Add(grace / 10))
			r.accept(l, from, connect)
		}
	})
}

func (r *relay) accept(l listener, from side, connect connector) {
	accepted, err := l.Accept()
	if err != nil {
		// The caller may be out of descriptors. The connection waits in the backlog.
		select {
		case <-r.ending.Done():
		case <-time.After(20 * time.Millisecond):
		}
		return
	}
	near := accepted.(stream)
	if r.open.Add(1) > maxConnections {
		r.open.Add(-1)
		if from == fromRun {
			r.report(near.RemoteAddr(), overLimit("maxConnections"))
		}
		reset(near)
		return
	}
	r.tasks.Go(func() {
		defer r.open.Add(-1)
		ctx := r.ended
		if from == fromHost {
			ctx = r.ending
		}
		far, err := connect(ctx, near)
		switch {
		case err != nil:
			r.report(near.RemoteAddr(), err)
			reset(near)
		case from == fromRun:
			r.join(near, far)
		default:
			r.join(far, near)
		}
	})
}

// join carries data both ways until both have ended. An end of input is passed
// on as one, and a broken connection as a reset, so that a cut-off transfer
// never looks whole.
func (r *relay) join(run, host stream) {
	abort := func() { reset(run); reset(host) }
	defer context.AfterFunc(r.ended, abort)()
	var broken atomic.Bool
	pump := func(dst, src stream) {
		err := r.mover.move(dst, src)
		switch {
		case errors.Is(err, errPeerReset):
			// The other direction still has to deliver what dst sent first.
			broken.Store(true)
		case errors.Is(err, errPeerClosed):
		case err != nil || broken.Load():
			r.flush(dst)
			abort()
		default:
			_ = dst.CloseWrite() // If dst is gone, the other direction finds out.
		}
	}
	received := make(chan struct{})
	go func() {
		defer close(received)
		pump(run, host)
	}()
	pump(host, run)
	select {
	case <-received:
	case <-r.ending.Done():
	}
	// Closing with input unread discards the output that is still queued.
	r.flush(host)
	run.Close()
	host.Close()
	<-received
}

// The ways in which a move fails to write.
var (
	errPeerReset  = errors.New("the receiver reset the connection")
	errPeerClosed = errors.New("the receiver is gone")
)

// flush waits, within the grace, until the peer has all that was written to c.
func (r *relay) flush(c stream) {
	for start := time.Now(); hasUnsent(c) && r.ended.Err() == nil && time.Since(start) < grace; {
		time.Sleep(2 * time.Millisecond)
	}
}

func reset(c stream) {
	_ = c.SetLinger(0) // It fails only if c is closed already.
	c.Close()
}
