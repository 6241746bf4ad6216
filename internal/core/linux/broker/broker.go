//go:build linux && (amd64 || arm64)

package broker

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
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
}

// Attach starts tracing the process that will become the command.
func Attach(pid int, p *plan.Sandbox, table *seccomp.Table) (*Broker, error) {
	tracer, err := ptrace.Attach(pid, p.Guards.WatchMemory)
	if err != nil {
		return nil, err
	}
	return &Broker{plan: p, table: table, tracer: tracer}, nil
}

// Tracer returns the tracer, which knows the run's processes and can end them.
func (b *Broker) Tracer() *ptrace.Tracer { return b.tracer }

// Run serves the run until no process is left. The reporter may be nil, and so
// may the meter unless the plan watches memory.
func (b *Broker) Run(meter Meter, reporter Reporter) error {
	defer b.ownSockets.release()
	b.reporter = cmp.Or[Reporter](reporter, silent{})
	defer b.reporter.Close()
	if b.plan.Guards.WatchMemory {
		b.meter = meter
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // Every kernel has this clock.
	b.began = time.Unix(now.Unix())
	return b.tracer.Run(b)
}
