//go:build linux && (amd64 || arm64)

package loopback

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// listener is the part of a socket that listens.
type listener struct {
	file *decode.Handle
	// backlog holds the far end of each connection that has not been accepted.
	backlog map[ticket]*socket
}

// ticket tells the helper which connection has been accepted. It is the abstract
// name of the client's socket, which never listens.
type ticket uint64

// ticketSize is that of a ticket's address: a family, a zero and the number.
const ticketSize = 11

// newTicket is random, as its name is among the host's. It has no zero byte, at which Go would cut it short.
func newTicket() ticket {
	var t ticket
	_, _ = rand.Read(sys.View(&t)) // It never fails.
	return t | 0x0101010101010101
}

func (t ticket) address() *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@" + string(sys.Bytes(t))}
}

// listen makes fd listen for s. Every backlog is the longest, because a unix
// socket cannot leave a connection in progress as TCP does.
func (n *Network) listen(s *socket, fd int) error {
	if err := n.bindAnywhere(s); err != nil {
		return err
	}
	if n.isTaken(s, s.local) {
		return unix.EADDRINUSE
	}
	if err := n.spend(); err != nil {
		return err
	}
	file, err := bindUnnamed(fd, n.config.Folder)
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		file.Close()
		n.descriptors--
		return err
	}
	s.listener = &listener{file, map[ticket]*socket{}}
	return nil
}

// bindUnnamed binds fd to a new file, and removes the file's name.
func bindUnnamed(fd int, folder string) (*decode.Handle, error) {
	dir, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	var began unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &began) // Every kernel has this clock.
	entry := ".confine-port-" + rand.Text()
	if err := unix.Fchmod(fd, 0o600); err != nil { // The file takes the socket's mode.
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(dir) + "/" + entry}); err != nil {
		return nil, err
	}
	file := &decode.Handle{}
	file.FD, err = unix.Openat(dir, entry, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	_ = unix.Unlinkat(dir, entry, 0) // If it is gone already, the checks below decide.
	if err != nil {
		return nil, err
	}
	// Another run may be allowed to write there, and could have moved a socket of the host's into its place.
	err = file.ReadStat()
	older := file.Stat.Mask&unix.STATX_BTIME != 0 && time.Unix(file.Stat.Btime.Sec, int64(file.Stat.Btime.Nsec)).Before(time.Unix(began.Unix()))
	if err != nil || older || !file.Is(unix.S_IFSOCK) || file.Stat.Nlink != 0 {
		file.Close()
		return nil, cmp.Or(err, error(unix.EADDRINUSE))
	}
	return file, nil
}

// Accepting prepares an accept, which the kernel performs, and reports whether it must be watched.
func (n *Network) Accepting(th *ptrace.Thread) bool {
	const redZone = 128
	n.mu.Lock()
	defer n.mu.Unlock()
	s, args := n.find(th), &th.Call.Args
	if s == nil || s.listener == nil {
		return false
	}
	var wanted slot
	if args[1] != 0 {
		var err error
		if wanted, err = readSlot(th, args[1], args[2]); err != nil {
			return false // The kernel finds the same.
		}
	}
	// Without room for the ticket, it goes below the stack pointer, as a signal frame would.
	if own := (slot{at: th.Call.Stack - redZone - 16, sizeAt: th.Call.Stack - redZone - 4}); wanted.room < ticketSize && own.setSize(th, ticketSize) == nil {
		args[1], args[2] = own.at, own.sizeAt
	}
	th.Memo = finish(func(result int64) {
		var address [ticketSize]byte
		if result < 0 || th.Read(args[1], address[:]) != nil {
			return
		}
		id := ticket(binary.NativeEndian.Uint64(address[3:]))
		accepted := s.backlog[id]
		if accepted == nil {
			return
		}
		delete(s.backlog, id)
		accepted.seenAt = place{th.ID, int32(result)}
		if made := inodeAt(accepted.seenAt.entry()); made != 0 && n.sockets[made] == nil && !n.closed {
			n.remember(accepted, made)
		}
		if wanted.at != 0 {
			wanted.refill(th, accepted.peer.encode(s.family))
		}
	})
	return true
}

// finish is what is left to do when a watched call returns.
type finish func(result int64)

// Leave completes a call that Accepting or Prepare prepared, and does nothing for any other.
func (n *Network) Leave(th *ptrace.Thread, result int64) {
	if rest, ok := th.Memo.(finish); ok {
		n.mu.Lock()
		defer n.mu.Unlock()
		rest(result)
	}
}
