//go:build linux && (amd64 || arm64)

package loopback

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// Config is what a Network needs of its run. Any goroutine may call the functions.
type Config struct {
	// Folder is one that the run cannot write.
	Folder string
	// Processes lists the run's live processes.
	Processes func() []int
	// Unreachable hears of an attempt on an address that is not the run's.
	Unreachable func(netip.AddrPort)
	// Closed hears of a TCP connection to a loopback address at which nothing listens.
	Closed func(netip.AddrPort)
	// Bound hears of each TCP port that the run takes, and Privileged of a bind that is refused for its port.
	Bound      func(uint16)
	Privileged func(netip.AddrPort)
	// Unemulated hears the name of an option or a call that has been refused.
	Unemulated func(string)
}

// Network is the sockets of one run. It is safe for concurrent use.
type Network struct {
	config Config
	// hostAddrs count as the run's own, since programs find them by listing interfaces.
	hostAddrs func() []netip.Addr
	// buffer returns room for one datagram, which mu guards.
	buffer func() []byte
	pumps  sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	sockets map[inode]*socket
	ports   map[port][]*socket
	// doors holds the addresses at which the gateway listens.
	doors map[netip.Addr]bool
	// held are the sockets of which the helper may have a copy, oldest first.
	held []*socket
	// descriptors counts those that are kept for listeners and datagram sockets.
	descriptors int
	// churn is how much has been made since the last sweep, and sweepAt how much starts the next.
	churn, sweepAt int
	lastPort       uint16
	// resets holds the connections with the gateway that the run will reset, by their clients' names.
	resets map[string]bool
}

type inode uint64

// place is a descriptor of a thread's.
type place struct {
	thread sys.Tracee
	fd     int32
}

// placeIn returns the descriptor in a call's first argument.
func placeIn(th *ptrace.Thread) place { return place{th.ID, int32(th.Call.Args[0])} }

func (p place) entry() string {
	return "/proc/" + strconv.Itoa(int(p.thread)) + "/fd/" + strconv.Itoa(int(p.fd))
}

// socket is what one of the run's sockets pretends to be.
type socket struct {
	inode        inode
	family, kind int
	local, peer  name
	// bound says that it has a place in Network.ports, and gone that it has been forgotten.
	bound, connected, gone bool
	options                map[option]int32
	// copy is the helper's descriptor of a stream socket that is not yet in use, or -1.
	// One that was kept longer would keep the socket open after the run has closed it.
	copy int
	// seenAt is where the run last used it.
	seenAt place
	// other is the far end of a stream, if that is the run's.
	other *socket
	// atDoor is the ticket of a stream whose far end is the gateway's.
	atDoor ticket
	// inProgress says that its last connect gave EINPROGRESS, and failure is how that ended.
	inProgress bool
	failure    syscall.Errno
	// missed says that the last sweep did not find it.
	missed bool
	// ticketed says that it has been given a ticket, and urgent an urgent byte. Neither can be done twice.
	ticketed, urgent bool
	// unrouted says that its peer is outside the network.
	unrouted bool
	// door says that it is the gateway's.
	door bool
	*listener
	*mailbox
}

const (
	maxHeld        = 128
	maxDescriptors = 4096
	leastSweep     = 4096
)

// New returns an empty network.
func New(config Config) *Network {
	return &Network{
		config: config, hostAddrs: sync.OnceValue(interfaceAddrs),
		buffer:  sync.OnceValue(func() []byte { return make([]byte, TagSize+maxDatagram) }),
		sockets: map[inode]*socket{}, ports: map[port][]*socket{}, doors: map[netip.Addr]bool{}, sweepAt: leastSweep,
		resets: map[string]bool{},
	}
}

// Close passes on the datagrams that have been written, and releases every descriptor.
func (n *Network) Close() {
	n.mu.Lock()
	for _, s := range n.sockets {
		if s.mailbox != nil && !s.door {
			n.pump(s)
		}
	}
	for _, s := range n.sockets {
		n.forget(s)
	}
	n.closed = true
	n.mu.Unlock()
	n.pumps.Wait()
}

func inodeOf(fd int) inode {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // It cannot fail on a descriptor that is held.
	return inode(stat.Ino)
}

// inodeAt returns the inode of the socket at an entry in /proc, or zero.
func inodeAt(entry string) inode {
	var link [32]byte
	size, _ := unix.Readlink(entry, link[:]) // What cannot be read is no socket of the network's.
	digits, isSocket := bytes.CutPrefix(link[:max(size-1, 0)], []byte("socket:["))
	number, err := strconv.ParseUint(string(digits), 10, 64)
	if !isSocket || err != nil {
		return 0
	}
	return inode(number)
}

// find returns the socket in the call's first argument, or nil if it is not emulated.
func (n *Network) find(th *ptrace.Thread) *socket {
	if len(n.sockets) == 0 {
		return nil
	}
	s := n.sockets[inodeAt(placeIn(th).entry())]
	if s != nil {
		s.seenAt, s.missed = placeIn(th), false
	}
	return s
}

func (n *Network) remember(s *socket, id inode) {
	n.churn++
	if n.churn > n.sweepAt {
		n.sweep()
	}
	s.inode, n.sockets[id] = id, s
}

// spend counts a descriptor that the helper is about to keep.
func (n *Network) spend() error {
	const weight = 32
	n.churn += weight
	if n.descriptors == maxDescriptors {
		n.sweep()
	}
	if n.descriptors == maxDescriptors || n.closed {
		return unix.ENOBUFS
	}
	n.descriptors++
	return nil
}

func (n *Network) forget(s *socket) {
	if s.gone {
		return
	}
	s.gone = true
	s.release()
	n.unbind(s)
	delete(n.sockets, s.inode)
	switch {
	case s.listener != nil:
		s.file.Close()
		n.descriptors--
	case s.mailbox != nil:
		s.stopPump()
		n.descriptors--
	}
}

// hold keeps fd as the socket's copy. The oldest copy makes room.
func (n *Network) hold(s *socket, fd int) {
	if len(n.held) == maxHeld {
		n.held = slices.DeleteFunc(n.held, func(h *socket) bool { return h.copy < 0 })
	}
	if len(n.held) == maxHeld {
		n.held[0].release()
		n.held = slices.Delete(n.held, 0, 1)
	}
	s.copy, n.held = fd, append(n.held, s)
}

func (s *socket) release() {
	if s.copy >= 0 {
		unix.Close(s.copy)
		s.copy = -1
	}
}

// isOpen reports whether anyone still has the socket. The helper is not told of a close.
func (n *Network) isOpen(s *socket, open func() map[inode]bool) bool {
	switch {
	case s.listener != nil:
		return !errors.Is(s.file.ProbeSocket(), unix.ECONNREFUSED)
	case s.mailbox != nil:
		return s.events()&unix.POLLHUP == 0
	default:
		return inodeAt(s.seenAt.entry()) == s.inode || open()[s.inode]
	}
}

// survey returns a function that lists the sockets of all the run's processes, when it is first called.
func (n *Network) survey() func() map[inode]bool {
	return sync.OnceValue(func() map[inode]bool {
		open := map[inode]bool{}
		for _, pid := range n.config.Processes() {
			folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
			entries, _ := os.ReadDir(folder) // A process that is gone has none.
			for _, entry := range entries {
				open[inodeAt(folder+entry.Name())] = true
			}
		}
		return open
	})
}

// sweep forgets the sockets that have been closed. A stream has a second chance,
// as one that is on its way to another process shows in neither.
func (n *Network) sweep() {
	open, live := n.survey(), 0
	for _, s := range n.sockets {
		isStream := s.listener == nil && s.mailbox == nil
		switch {
		case isStream && open()[s.inode], !isStream && n.isOpen(s, open):
			s.missed = false
			live++
		case isStream && !s.missed:
			s.missed = true
		case s.mailbox != nil:
			n.pump(s)
		default:
			n.forget(s)
		}
	}
	n.churn, n.sweepAt = 0, leastSweep+2*live
}
