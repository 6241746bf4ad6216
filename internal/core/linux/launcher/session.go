//go:build linux && (amd64 || arm64)

package launcher

import (
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// session is the part of a run that serves many commands. In any other run it is nil,
// and begin, end and limitHit do nothing.
type session struct {
	*run
	// over is closed when the whole tree is dead.
	over     chan struct{}
	commands sync.WaitGroup
	// asking keeps the spawner's requests in the order of asked.
	asking sync.Mutex

	state sync.Mutex
	// ptmx makes terminals on the session's own /dev/pts, if it has one.
	ptmx       int
	ended      bool
	lastFamily sys.Family
	// asked holds the commands that the spawner has yet to fork, and forked the rest, by their id in the session.
	asked  []*command
	forked map[int32]*command
	usage  forkvm.Report
	// limits are those that have ended the session.
	limits []plan.Feature
}

func newSession(r *run) *session {
	return &session{run: r, over: make(chan struct{}), ptmx: -1, forked: map[int32]*command{}}
}

// begin is called while the spawner is still open to inspection.
func (s *session) begin() {
	if s == nil || !s.Plan.Isolation.Namespaced() {
		return
	}
	s.state.Lock()
	defer s.state.Unlock()
	// Without it, only terminals fail.
	s.ptmx, _ = unix.Open("/proc/"+strconv.Itoa(s.pid)+"/root/dev/pts/ptmx", unix.O_PATH|unix.O_CLOEXEC, 0)
}

// end is called when the whole tree is dead. It returns once each command has been told.
func (s *session) end() {
	if s == nil {
		return
	}
	s.state.Lock()
	s.ended = true
	unix.Close(s.ptmx)
	s.state.Unlock()
	close(s.over)
	s.commands.Wait()
}

func (s *session) limitHit(limit plan.Feature) {
	if s != nil && limit != plan.TmpfsSize { // Each command looks for that itself.
		s.state.Lock()
		defer s.state.Unlock()
		s.limits = append(s.limits, limit)
	}
}

// serve answers an order on the socket that came with it.
func (s *session) serve(order *Order, fd int) {
	conn, err := wire.Open(fd)
	if err != nil {
		return // The supervisor sees it close.
	}
	defer conn.Close()
	if order.Terminal {
		made, err := s.newTerminal()
		errno := ptrace.Errno(err)
		_ = wire.Send(conn, &errno, made.FDs...) // Nobody may be left to tell.
		made.Close()
		return
	}
	req, given, err := wire.Receive[Request](conn)
	if err != nil {
		return
	}
	req.Plan.Sandbox = s.Plan.Sandbox // No command chooses its own.
	c := &command{Request: req, in: s, supervisor: conn, given: given, pidfd: -1, reaped: make(chan struct{}), kill: make(chan struct{})}
	if !s.admit(c) {
		given.Close()
		c.outcome = plan.Outcome{Failure: sessionEnded(), SessionEnded: true}
		c.finish()
		return
	}
	defer s.commands.Done()
	go c.obey()
	c.live()
}

func sessionEnded() *plan.Failure { return plan.Fail(plan.Unavailable, "the session has ended") }

func (s *session) admit(c *command) bool {
	s.state.Lock()
	defer s.state.Unlock()
	if !s.ended {
		s.lastFamily++
		c.family = s.lastFamily
		s.commands.Add(1)
	}
	return !s.ended
}

func (s *session) newTerminal() (wire.Parcel, error) {
	s.state.Lock()
	defer s.state.Unlock()
	var master int
	var err error
	switch {
	case s.ended:
		err = unix.ESRCH
	case s.Plan.Isolation.Namespaced():
		master, err = unix.Open("/proc/self/fd/"+strconv.Itoa(s.ptmx), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	default:
		master, err = s.box.broker.NewTerminal()
	}
	if err != nil {
		return wire.Parcel{}, err
	}
	return wire.Parcel{FDs: []int{master}}, nil
}

// spawn has the spawner fork a process for c, which reads its scripts from socket.
func (s *session) spawn(c *command, socket int) {
	s.asking.Lock()
	defer s.asking.Unlock()
	s.state.Lock()
	s.asked = append(s.asked, c)
	s.state.Unlock()
	if err := s.box.children.Write([]byte{0}, socket); err != nil {
		s.state.Lock()
		defer s.state.Unlock()
		s.asked = s.asked[:len(s.asked)-1]
		c.lost = err
		close(c.reaped)
	}
}

// note takes a report of the spawner's.
func (s *session) note(report forkvm.Report) {
	s.state.Lock()
	defer s.state.Unlock()
	switch v := report.Values; report.Kind {
	case setup.ReportUsage:
		s.usage = report
	case setup.ReportSpawned:
		c := s.asked[0]
		s.asked = s.asked[1:]
		if v[0] > 0 {
			s.forked[v[0]] = c
		} else {
			c.lost = syscall.Errno(-v[0])
			close(c.reaped)
		}
	default:
		c := s.forked[v[2]]
		switch {
		case c == nil: // It was left in the background.
		case v[0] == setup.ChildStopped || v[0] == setup.ChildTrapped:
			go noteChild(nil, c.supervisor, v)
		default:
			delete(s.forked, v[2])
			c.last = [2]forkvm.Report{s.usage, report}
			close(c.reaped)
		}
	}
}

func (s *session) tmpfsIsFull() bool { return slices.ContainsFunc(s.box.tmpfs.FDs, isFull) }

// isEnding reports whether the whole session is being killed.
func (s *session) isEnding() bool {
	if cgroup := s.watch.Cgroup; cgroup != nil {
		if _, exceeded := cgroup.Usage(); exceeded {
			return true
		}
	}
	return s.wasKilled() || isClosed(s.over)
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

// kill returns once every process of a family is dead.
func (s *session) kill(family sys.Family) {
	const firstPause, longestPause = 100 * time.Microsecond, 20 * time.Millisecond
	if s.box.broker != nil {
		s.box.broker.Tracer().EndFamily(family)
	}
	// A look can miss a process that is being born, so it takes two in a row to find none.
	for pause, clean := firstPause, 0; clean < 2; pause = min(2*pause, longestPause) {
		clean++
		live, _ := s.watch.Tree()
		for _, pid := range live {
			if family.Kill(pid) {
				clean = 0
			}
		}
		select {
		case <-s.over:
			return
		case <-time.After(pause):
		}
	}
}
