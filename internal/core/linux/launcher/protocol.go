//go:build linux && (amd64 || arm64)

package launcher

import (
	"fmt"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// Request opens a run. The descriptors that it says are present come with it,
// in the order of its fields.
type Request struct {
	Plan plan.Plan
	// Streams says which standard streams are given. The rest are /dev/null.
	// The plan's passed descriptors follow them.
	Streams  [3]bool
	Terminal bool
}

// Order is what a supervisor sends after the Request. Closing the socket kills the run.
type Order struct {
	// Start lets the command begin.
	Start  bool
	Signal syscall.Signal
	// Command and Terminal are for a session, and bring a new socket. On the first, a Request
	// opens a command, which goes on as a run does. The second gets an errno or a terminal's master.
	Command, Terminal bool
	// Holders is for a session too. On its new socket, a Client gets the processes that hold it.
	Holders bool
}

// NoticeKind is the kind of a Notice.
type NoticeKind uint8

// The kinds of notice.
const (
	// Ready says that the command is confined and waits for the order to start.
	// A run with its own network sends its DNS socket along, and then, if it has
	// grants, the socket for a SocketMaker. If it asks, one for ServeKnocks goes first.
	Ready NoticeKind = iota + 1
	Stopped
	// Denied brings a denial as it happens. One that has come before adds to its count.
	Denied
	// Done says that the whole tree is dead, or that a session's command has ended.
	Done
)

// Notice is what the helper tells a supervisor.
type Notice struct {
	Kind NoticeKind
	Pid  int
	// CanaryErrno is how the canary failed, or zero if it got through.
	CanaryErrno syscall.Errno
	Denial      plan.Denial
	Outcome     plan.Outcome
}

// SocketMaker makes sockets on a run's own network.
type SocketMaker struct {
	mu   sync.Mutex
	Conn *wire.Conn
}

// Socket makes one in the run's network namespace. Like the other methods, it is safe for concurrent use.
func (m *SocketMaker) Socket(domain, typ, proto int) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var report forkvm.Report
	var parcel wire.Parcel
	err := m.Conn.Write(sys.Bytes(int32(domain), int32(typ), int32(proto)))
	if err == nil {
		parcel, err = m.Conn.Read(sys.View(&report))
	}
	switch {
	case err == nil && len(parcel.FDs) == 1:
		return parcel.FDs[0], nil
	case err == nil && report.Kind == setup.ReportSocket:
		err = syscall.Errno(-report.Values[0])
	case err == nil:
		err = unix.EIO
	}
	return -1, fmt.Errorf("make a socket in the run: %w", err)
}
