//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/loopback"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// Broker is the ptrace.Handler of one sandbox. Attach and Run must be called on
// one locked thread, whose power over files is the command's.
type Broker struct {
	plan     *plan.Sandbox
	table    *seccomp.Table
	tracer   *ptrace.Tracer
	meter    Meter
	reporter Reporter
	// began is by the clock that stamps files.
	began      time.Time
	ownSockets ownSockets
	// network is nil unless the plan has an emulated loopback.
	network   *loopback.Network
	sink      *sink   // nil unless the run has a network namespace
	knocker   Knocker // nil unless the plan asks
	terminals terminals
	objects   objects
	git       gitConfigs
	// served is the thread whose call the emulated network serves, or served last.
	served atomic.Int64
}

// Attach starts tracing the process that will become the command.
func Attach(pid int, p *plan.Sandbox, table *seccomp.Table) (*Broker, error) {
	tracer, err := ptrace.Attach(pid, p.Guards.WatchMemory)
	if err != nil {
		return nil, err
	}
	b := &Broker{plan: p, table: table, tracer: tracer}
	if p.Guards.Session {
		tracer.SetSpawner(pid)
	}
	if p.Guards.Loopback {
		b.network = loopback.New(loopback.Config{
			Folder:      p.SocketFolder,
			Processes:   func() []int { pids, _ := tracer.Processes(); return pids },
			Unreachable: func(to netip.AddrPort) { b.servedReporter().Unreachable(to) },
			Closed:      func(to netip.AddrPort) { b.servedReporter().ClosedPort(to) },
			Bound:       func(port uint16) { b.servedReporter().BoundPort(port) },
			Privileged:  func(at netip.AddrPort) { b.servedReporter().PrivilegedPort(at) },
			Unemulated:  func(name string) { b.servedReporter().Unemulated(name) },
		})
	}
	return b, nil
}

func (b *Broker) servedReporter() Reporter { return b.reporter.Of(sys.Tracee(b.served.Load())) }

// Network returns the run's emulated network, or nil.
func (b *Broker) Network() *loopback.Network { return b.network }

// Tracer returns the tracer, which knows the run's processes and can end them.
func (b *Broker) Tracer() *ptrace.Tracer { return b.tracer }

// Run serves the run until no process is left. The reporter may be nil, and so
// may the meter unless the plan watches memory.
func (b *Broker) Run(meter Meter, reporter Reporter) error {
	b.reporter = cmp.Or[Reporter](reporter, silent{})
	defer b.reporter.Close()
	defer b.release()
	if b.plan.Guards.WatchMemory {
		b.meter = meter
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // Every kernel has this clock.
	b.began = time.Unix(now.Unix())
	return b.tracer.Run(b)
}

// release ends all that the broker has made for the run.
func (b *Broker) release() {
	b.ownSockets.release()
	b.terminals.release()
	b.objects.release()
	b.sink.release()
	if b.knocker != nil {
		b.knocker.Close()
	}
	if b.network != nil {
		b.network.Close()
	}
}
