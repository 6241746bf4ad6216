//go:build linux && (amd64 || arm64)

package supervise

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

type sessionLink struct {
	// sandbox is the link of the job that opened the session.
	sandbox *link

	mu sync.Mutex
	// running holds the family of each command, or zero until that is known.
	running map[*link]sys.Family
	// paidUntil is when the searches for sockets so far will have been made up for.
	paidUntil time.Time
}

func (s *Session) open(l *link) {
	s.sandbox = l
	s.Opened()
}

// connect gives the helper an order, and returns the socket on which that goes on.
func (s *Session) connect(order launcher.Order) (*wire.Conn, error) {
	pair, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	if err := wire.Send(s.sandbox.conn, &order, pair[1]); err != nil {
		unix.Close(pair[0])
		return nil, err
	}
	return wire.Open(pair[0])
}

func (s *Session) execute(l *link) plan.Outcome {
	var err error
	l.launcher, l.gateway = s.sandbox.launcher, s.sandbox.gateway
	l.conn, err = s.connect(launcher.Order{Command: true})
	if err != nil {
		return plan.Outcome{Failure: plan.Fail(plan.Setup, "reach the session: %v", err), SessionEnded: s.isOver()}
	}
	s.setRunning(l, true)
	defer s.setRunning(l, false)
	outcome := l.follow()
	if l.lost && !l.abandoned.Load() {
		outcome.SessionEnded = s.isOver()
	}
	return outcome
}

// isOver asks the helper a question, to tell its end from a shortage that has failed one command.
func (s *Session) isOver() bool {
	_, err := s.askHolders(launcher.Client{})
	if errno, isErrno := errors.AsType[syscall.Errno](err); isErrno {
		return errno == unix.EPIPE || errno == unix.ECONNRESET
	}
	return err != nil
}

func (s *Session) setRunning(l *link, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		s.running = map[*link]sys.Family{}
	}
	if running {
		s.running[l] = 0
	} else {
		delete(s.running, l)
	}
}

// NewTerminal makes one of the sandbox's own pseudo-terminals, which its processes can open by name.
func (s *Session) NewTerminal() (master, slave *os.File, err error) {
	conn, err := s.connect(launcher.Order{Terminal: true})
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	errno, parcel, err := wire.Receive[syscall.Errno](conn)
	if err != nil {
		return nil, nil, err
	} else if len(parcel.FDs) == 0 {
		return nil, nil, *errno
	}
	var peer int64
	if err = unix.IoctlSetPointerInt(parcel.FDs[0], unix.TIOCSPTLCK, 0); err == nil {
		peer, err = sys.Numbers(unix.SYS_IOCTL, uint64(parcel.FDs[0]), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	}
	if err != nil {
		parcel.Close()
		return nil, nil, err
	}
	return os.NewFile(uintptr(parcel.FDs[0]), "terminal's master"), os.NewFile(uintptr(peer), "terminal"), nil
}
