//go:build linux && (amd64 || arm64)

package loopback

import (
	"errors"
	"maps"
	"net/netip"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// backlogPatience is how long a TCP connection waits for room in a backlog.
const backlogPatience = 5 * time.Second

func newStream(kind, flags int) (int, error) {
	return unix.Socket(unix.AF_UNIX, kind|flags&unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

// borrow returns a descriptor of the socket from where it was last seen. Some hosts lend none.
func (s *socket) borrow() (int, error) {
	if s.inode == 0 || inodeAt(s.seenAt.entry()) != s.inode {
		return 0, unix.EBADF
	}
	fd, err := ptrace.Borrow(s.seenAt.thread, int(s.seenAt.fd))
	if err != nil {
		return 0, err
	}
	if domain, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || domain != unix.AF_UNIX || inodeOf(fd) != s.inode {
		unix.Close(fd)
		return 0, unix.EBADF
	}
	return fd, nil
}

func isUnnamed(fd int) bool {
	address, _ := unix.Getsockname(fd) // Without one, it is no unix socket.
	local, ok := address.(*unix.SockaddrUnix)
	return ok && (local.Name == "" || local.Name == "@")
}

// take returns a descriptor of the socket in a call, for the caller to close. As a last resort
// the thread gets a new socket in place of its own, without its options or its place in an epoll set.
func (n *Network) take(th *ptrace.Thread, s *socket) (int, error) {
	if fd := s.copy; fd >= 0 {
		s.copy = -1
		return fd, nil
	}
	if fd, err := s.borrow(); err == nil {
		if !s.ticketed && isUnnamed(fd) {
			return fd, nil
		}
		unix.Close(fd)
	}
	at := th.Call.Args[0]
	flags := th.Flags(at)
	fd, err := newStream(s.kind, flags)
	if err != nil {
		return 0, err
	}
	if err := th.Swap(fd, int(int32(at)), flags); err != nil {
		unix.Close(fd)
		return 0, err
	}
	delete(n.sockets, s.inode)
	s.ticketed = false
	n.remember(s, inodeOf(fd))
	return fd, nil
}

// connectNow connects fd to a socket file, or fails with EAGAIN if its backlog is full.
func connectNow(fd int, file *decode.Handle) (blocking bool, err error) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return false, err
	}
	blocking = flags&unix.O_NONBLOCK == 0
	if blocking {
		// These cannot fail on a descriptor that is held.
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags|unix.O_NONBLOCK)
		defer func() { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) }()
	}
	return blocking, connectBriefly(fd, file)
}

// connectBriefly connects a socket that should not block. The run shares its flags and can
// make it block after all, so a call that lasts has them put right, and is restarted by a signal.
func connectBriefly(fd int, file *decode.Handle) error {
	const patience = 50 * time.Millisecond
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var (
		mu    sync.Mutex
		timer *time.Timer // nil once the call has returned
	)
	thread := unix.Gettid()
	mu.Lock()
	timer = time.AfterFunc(patience, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			// These cannot fail while the call lasts. Go ignores the signal.
			_ = unix.SetNonblock(fd, true)
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG)
			timer.Reset(patience)
		}
	})
	mu.Unlock()
	err := sys.Connect(fd, file.Address())
	mu.Lock()
	defer mu.Unlock()
	timer.Stop()
	timer = nil
	if errors.Is(err, unix.EINTR) { // With a time-out on the socket, it is not restarted.
		return unix.EAGAIN
	}
	return err
}

// dial is one connection that is being made. It has the socket's descriptor until close.
type dial struct {
	*Network
	client   *socket
	fd       int
	from, to name
	ticket   ticket
}

func (n *Network) newDial(s *socket, fd int, to name) (*dial, error) {
	d := &dial{Network: n, client: s, fd: fd, from: s.source(to), to: to}
	if s.bound || s.family == unix.AF_UNIX {
		return d, nil
	}
	number, err := n.freePort(s)
	d.from.ip = netip.AddrPortFrom(d.from.ip.Addr(), number)
	return d, err
}

// try makes one attempt. The network is locked, except while the kernel connects,
// which the run can make last.
func (d *dial) try() (blocking bool, err error) {
	for {
		server := d.receiver(d.client, d.from, d.to)
		switch {
		case server == nil:
			return false, d.noReceiver(d.to)
		case len(server.backlog) > 2*unix.SOMAXCONN:
			return true, unix.EAGAIN
		}
		if blocking, err = d.reach(server); !errors.Is(err, unix.ECONNREFUSED) {
			return blocking, err
		}
		d.forget(server)
	}
}

func (d *dial) reach(server *socket) (blocking bool, err error) {
	if d.ticket == 0 {
		fresh := newTicket()
		if err := unix.Bind(d.fd, fresh.address()); err != nil {
			return false, err
		}
		d.ticket, d.client.ticketed = fresh, true
	}
	file := &decode.Handle{}
	if file.FD, err = unix.FcntlInt(uintptr(server.file.FD), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return false, err
	}
	defer file.Close()
	if !server.door {
		d.client.other = &socket{
			family: server.family, kind: server.kind, local: d.to, peer: d.from, connected: true,
			options: maps.Clone(server.options), copy: -1, other: d.client,
		}
		server.backlog[d.ticket] = d.client.other
	}
	if server.door {
		d.client.atDoor = d.ticket
		d.noteEarlyReset(d.client, d.fd)
	} else if d.client.door {
		d.client.other.atDoor = d.ticket
	}
	d.mu.Unlock()
	blocking, err = connectNow(d.fd, file)
	if err == nil && server.door {
		// The gateway leaves a byte unread, so that it can reset the connection.
		_, _ = unix.SendmsgN(d.fd, []byte{0}, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) // It fails only if the gateway has closed.
	}
	d.mu.Lock()
	if err != nil {
		delete(server.backlog, d.ticket)
		return blocking, err
	}
	d.client.peer, d.client.connected = d.to, true
	if d.client.family != unix.AF_UNIX {
		d.client.local = d.from
	}
	return blocking, nil
}

// postpone has a TCP socket that does not block learn how its connection went only when it
// asks, as programs expect. fd is the helper's descriptor of it, or -1.
func (s *socket) postpone(th *ptrace.Thread, fd int, outcome error) error {
	settled := outcome == nil || errors.Is(outcome, unix.ECONNREFUSED)
	if s.family == unix.AF_UNIX || !settled || th.Flags(th.Call.Args[0])&unix.O_NONBLOCK == 0 {
		return outcome
	}
	s.inProgress, s.failure = true, ptrace.Errno(outcome)
	if size, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF); err == nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, size/2) // It changes nothing, and wakes whoever waits to write.
	}
	return unix.EINPROGRESS
}

// takeFailure returns, once, why a postponed connection failed.
func (s *socket) takeFailure() (failure syscall.Errno) {
	failure, s.failure = s.failure, 0
	return failure
}

func (n *Network) connectStream(th *ptrace.Thread, s *socket, to name) ptrace.Decision {
	asksAgain := s.inProgress
	s.inProgress = false
	switch {
	case asksAgain && s.connected:
		return ptrace.Answer(nil)
	case s.failure != 0:
		return ptrace.Answer(s.takeFailure())
	case s.connected || s.listener != nil:
		return ptrace.Answer(unix.EISCONN)
	}
	if n.receiver(s, name{}, to) == nil {
		defer s.release() // A socket that has failed is usually closed next.
		if to.ip.Addr().IsLoopback() {
			n.config.Closed(to.ip)
		}
		return ptrace.Answer(s.postpone(th, s.copy, n.noReceiver(to)))
	}
	fd, err := n.take(th, s)
	if err != nil {
		return ptrace.Answer(err)
	}
	blocking := false
	d, err := n.newDial(s, fd, to)
	if err == nil {
		blocking, err = d.try()
	}
	isTCP, deadline := s.family != unix.AF_UNIX, time.Now().Add(backlogPatience)
	if !errors.Is(err, unix.EAGAIN) || !isTCP && !blocking {
		defer unix.Close(fd)
		if !blocking {
			err = s.postpone(th, fd, err)
		}
		return ptrace.Answer(err)
	}
	return th.Defer(!isTCP, func() (bool, error) {
		if isTCP && time.Now().After(deadline) {
			return true, unix.ETIMEDOUT
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		_, err := d.try()
		return !errors.Is(err, unix.EAGAIN), err
	}, func(error) { unix.Close(fd) })
}

// ConnectFile connects the unix socket in a call to a file that has been vetted, and closes that.
func (n *Network) ConnectFile(th *ptrace.Thread, file *decode.Handle) ptrace.Decision {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.find(th)
	fd, err := 0, error(unix.EISCONN) // Every unix socket that is not in use is known.
	if s != nil && s.family == unix.AF_UNIX && !s.connected && s.listener == nil {
		fd, err = n.take(th, s)
	}
	if err != nil {
		file.Close()
		return ptrace.Answer(err)
	}
	return th.Defer(true, func() (bool, error) {
		blocking, err := connectNow(fd, file)
		return !blocking || !errors.Is(err, unix.EAGAIN), err
	}, func(err error) {
		unix.Close(fd)
		file.Close()
		if err == nil { // Defer itself reports only failures, so the network is not locked.
			n.mu.Lock()
			defer n.mu.Unlock()
			n.forget(s)
		}
	})
}

// Copy returns a descriptor of the unix socket in a call, if that is not yet in use.
func (n *Network) Copy(th *ptrace.Thread) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.find(th)
	if s == nil || s.copy < 0 {
		return 0, unix.EBADF
	}
	return unix.FcntlInt(uintptr(s.copy), unix.F_DUPFD_CLOEXEC, 0)
}
