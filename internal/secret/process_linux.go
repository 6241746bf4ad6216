package secret

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// startTime is long enough for a host that is merely overloaded.
const startTime = time.Minute

// Process is a running proxy, and the [gateway.Inspector] of one sandbox.
type Process struct {
	// Authority is the certificate, in PEM, that the run's clients must trust.
	Authority string

	process *os.Process
	control *wire.Conn
	watched []gateway.Watched
	outlet  atomic.Pointer[gateway.Outlet]
	calls   sync.WaitGroup
	cancel  context.CancelFunc
	lost    atomic.Bool
}

// Start starts program as the proxy, and waits until it is ready.
func Start(ctx context.Context, program string, setup Setup) (*Process, *plan.Failure) {
	p := &Process{cancel: func() {}}
	for _, site := range setup.Policy.Sites {
		host, err := gateway.ParseHost(site.String())
		if err != nil {
			return nil, plan.Fail(plan.Internal, "%v", err)
		}
		p.watched = append(p.watched, gateway.Watched{Host: host, AtItsAddresses: site.Limited})
	}
	if err := p.spawn(program); err != nil {
		return nil, plan.Fail(plan.Setup, "start the proxy for --secret and --allow-http: %v", err)
	}
	ready, err := p.greet(ctx, setup)
	switch {
	case err != nil:
		p.Close()
		return nil, plan.Fail(plan.Setup, "start the proxy for --secret and --allow-http: %q did not answer as one", program).WithHint(installBoth)
	case ready.Problem != "":
		p.Close()
		return nil, plan.Fail(plan.Setup, "start the proxy for --secret and --allow-http: %s", ready.Problem)
	}
	p.Authority = ready.Authority
	ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.calls.Go(func() { p.serve(ctx) })
	return p, nil
}

func (p *Process) spawn(program string) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	pair, err := wire.Pair()
	if err != nil {
		return err
	}
	far := os.NewFile(uintptr(pair[1]), "proxy's socket")
	defer far.Close()
	p.control, err = wire.Open(pair[0])
	if err != nil {
		return err
	}
	started := make(chan error)
	p.calls.Go(func() { p.parent(program, []*os.File{null, null, null, far}, started) })
	if err = <-started; err != nil {
		p.control.Close()
	}
	return err
}

// parent starts the proxy and reaps it, on a thread that does nothing else. A tracer
// waits for every child of its own thread, and the kernel kills the proxy when this one ends.
func (p *Process) parent(program string, files []*os.File, started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	p.process, err = os.StartProcess(program, []string{ProcessName}, &os.ProcAttr{
		Dir: "/", Env: []string{}, Files: files,
		Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	})
	started <- err
	if err == nil {
		_, _ = p.process.Wait() // The control socket tells of its end.
	}
}

// greet sends the values only once the program has said that it is this version's proxy.
func (p *Process) greet(ctx context.Context, setup Setup) (*Ready, error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	defer context.AfterFunc(ctx, p.control.Close)()
	if name, _, err := wire.Receive[string](p.control); err != nil || *name != ProcessName {
		return nil, errors.New("not the proxy")
	}
	if err := wire.Send(p.control, &setup); err != nil {
		return nil, err
	}
	ready, _, err := wire.Receive[Ready](p.control)
	return ready, err
}

// Close ends the proxy, and reports whether it had ended by itself.
func (p *Process) Close() (lost bool) {
	lost = p.lost.Load()
	p.cancel()
	p.control.Close()
	_ = p.process.Kill() // It fails only for the dead.
	p.calls.Wait()
	return lost
}

// Watched implements [gateway.Inspector].
func (p *Process) Watched() []gateway.Watched { return p.watched }

// Accept implements [gateway.Inspector].
func (p *Process) Accept(hosts []gateway.Host, out gateway.Outlet) (*net.UnixConn, error) {
	p.outlet.Store(&out)
	pair, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer syscall.Close(pair[1])
	near := os.NewFile(uintptr(pair[0]), "connection to the proxy")
	defer near.Close()
	var message Connection
	for _, host := range hosts {
		message.Sites = append(message.Sites, host.String())
	}
	if err := wire.Send(p.control, &message, pair[1]); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(near)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

func (p *Process) serve(ctx context.Context) {
	for {
		call, parcel, err := wire.Receive[Call](p.control)
		if err != nil || len(parcel.FDs) != 1 {
			parcel.Close()
			p.lost.Store(true)
			p.control.Close() // Later connections then fail at once.
			return
		}
		p.calls.Go(func() {
			if caller, err := wire.Open(parcel.FDs[0]); err == nil {
				defer caller.Close()
				_ = p.answer(ctx, call, caller) // The proxy takes no reply for a failure.
			}
		})
	}
}

func (p *Process) answer(ctx context.Context, call *Call, caller *wire.Conn) error {
	out := p.outlet.Load() // A call follows from a connection, so Accept has stored it.
	if call.Dial == "" {
		out.Deny(call.Denial)
		return wire.Send(caller, &Reply{Done: true})
	}
	host, err := gateway.ParseHost(call.Dial)
	if err != nil {
		return err
	}
	socket, err := out.Dial(ctx, host)
	if err != nil {
		return err
	}
	defer socket.Close()
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var unsent error
	err = raw.Control(func(fd uintptr) { unsent = wire.Send(caller, &Reply{Done: true}, int(fd)) })
	return errors.Join(err, unsent)
}

func owner(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }
