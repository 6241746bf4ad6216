//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// maxConnecting bounds the connections that a run can make the tracer wait for.
const maxConnecting = 256

// connections is the state of the connections that the tracer makes for the
// run, on kernels whose Landlock cannot tell the run's unix sockets from the host's.
type connections struct {
	ownSockets ownSockets
	// pending holds the blocking connections in progress, by the tracer's copy of the socket.
	pending map[int]*thread
	made    chan connection

	lookedForSignals time.Time
}

type connection struct {
	socket int
	err    error
}

// brokerConnect makes a connection of any family: a thread's descriptor and
// address can both change after they are read, so none can be left to it.
func (t *Tracer) brokerConnect(th *thread) decision {
	a, err := readAddress(th)
	switch {
	case errors.Is(err, unix.EPERM):
		return fail(t.refuseSocket(""))
	case err != nil:
		return answer(err)
	case a.inet.IsValid() && t.plan.Guards.Offline:
		return fail(t.judgeAddress(th, unix.EACCES))
	case a.abstract != "" && !t.plan.Isolation.OwnNetwork:
		if !hostListens(a.abstract) {
			return fail(unix.ECONNREFUSED)
		}
		t.deny(plan.OpConnect, a.abstract, "")
		return fail(unix.EACCES)
	case a.path == "":
		return t.connect(th, a.raw, nil)
	}
	at := t.walk(th, "/cwd", a.path, true)
	file, err := t.grasp(th, at)
	if err != nil {
		return answer(err)
	}
	granted := slices.Contains(t.plan.View.Sockets, file.path) || t.ownsSocket(th, file)
	if !granted || !can(file.name(), unix.W_OK) {
		defer file.close()
		return fail(t.refuseSocket(file.path))
	}
	return t.connect(th, file.address(), file)
}

// connect connects the thread's socket to address, and then closes file.
func (t *Tracer) connect(th *thread, address []byte, file *handle) decision {
	attempt := func(socket int, err error) error {
		if file != nil {
			defer file.close()
		}
		for err == nil {
			err = sys.Connect(socket, address)
			if !errors.Is(err, unix.EINTR) {
				break
			}
			err = nil
		}
		return err
	}
	socket, err := t.borrow(th, int(int32(th.call.Args[0])))
	if err != nil {
		return answer(attempt(0, err))
	}
	// A routing socket never blocks, and must not be used with the helper's capabilities.
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_NETLINK {
		defer unix.Close(socket)
		return answer(attempt(socket, nil))
	}
	if len(t.pending) == maxConnecting {
		defer unix.Close(socket)
		return answer(attempt(0, unix.EAGAIN))
	}
	// Even a socket that does not block now can be made to, and must not stall the tracer.
	if t.pending == nil {
		t.pending, t.made = map[int]*thread{}, make(chan connection, maxConnecting)
	}
	if len(t.pending) == 0 {
		t.lookedForSignals = time.Now()
	}
	t.pending[socket] = th
	go func() { t.made <- connection{socket, attempt(socket, nil)} }()
	return decision{then: hold}
}

// borrow returns the tracer's own copy of one of the thread's descriptors.
func (t *Tracer) borrow(th *thread, fd int) (int, error) {
	if t.plan.Guards.Sockets != plan.SocketsBrokered {
		return 0, unix.EACCES
	}
	pidfd, err := th.openPidfd()
	if err != nil {
		return 0, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// openPidfd names the thread itself, as the first thread of its process may
// have exited. Before Linux 6.9 only a process can be named.
func (th *thread) openPidfd() (int, error) {
	const pidfdThread = unix.O_EXCL
	if pidfd, err := unix.PidfdOpen(int(th.id), pidfdThread); !errors.Is(err, unix.EINVAL) {
		return pidfd, err
	}
	process, err := strconv.Atoi(statusOf(int(th.id), "Tgid"))
	if err != nil {
		return 0, unix.ESRCH
	}
	return unix.PidfdOpen(process, 0)
}

// awaitConnection waits briefly for a pending connection, and answers its thread.
func (t *Tracer) awaitConnection(patience time.Duration) {
	select {
	case c := <-t.made:
		th := t.pending[c.socket]
		delete(t.pending, c.socket)
		unix.Close(c.socket)
		if th == nil || t.threads[th.id] != th {
			return // It was interrupted or killed meanwhile.
		}
		t.current = th
		d := answer(c.err)
		if a, _ := readAddress(th); a.path == "" {
			_ = t.judgeAddress(th, unix.Errno(-d.result)) // Only a substitute socket needs another errno.
		}
		if err := t.carryOut(th, d); err != nil && !errors.Is(err, unix.ESRCH) {
			t.end()
		}
	case <-time.After(patience):
		t.interruptConnections()
	}
}

// interruptConnections lets held threads take their signals. As after any
// interrupted connect, the connection goes on being made.
func (t *Tracer) interruptConnections() {
	const every = 20 * time.Millisecond
	const ignoredByDefault = 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGURG-1) | 1<<(unix.SIGWINCH-1) | 1<<(unix.SIGCONT-1)
	if time.Since(t.lookedForSignals) < every {
		return
	}
	t.lookedForSignals = time.Now()
	for socket, th := range t.pending {
		if th == nil || t.threads[th.id] != th {
			continue
		}
		set := func(key string) uint64 {
			bits, _ := strconv.ParseUint(statusOf(int(th.id), key), 16, 64) // A thread that is gone has none.
			return bits
		}
		if waiting := (set("SigPnd") | set("ShdPnd")) &^ ignoredByDefault; waiting == 0 || waiting&^set("SigBlk")&^set("SigIgn") == 0 {
			continue
		}
		t.pending[socket] = nil
		if err := t.carryOut(th, fail(unix.EINTR)); err != nil && !errors.Is(err, unix.ESRCH) {
			t.end()
		}
	}
}

// abandonConnections cuts short the connections that outlast the run.
func (t *Tracer) abandonConnections() {
	t.ownSockets.release()
	count := len(t.pending)
	if count == 0 {
		return
	}
	for socket := range t.pending {
		_ = unix.Shutdown(socket, unix.SHUT_RDWR) // It may have finished by itself.
	}
	go func() {
		for range count {
			unix.Close((<-t.made).socket)
		}
	}()
}
