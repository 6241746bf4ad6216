package gateway

import (
	"errors"
	"io"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxPipes   = 8
	pipeSize   = 1 << 20
	bufferSize = 32 << 10
)

// mover copies between connections with splice. It lends a pipe only while data
// is in flight. io.Copy holds one for each idle direction, which spends four
// more descriptors a connection and all of the user's pipe quota.
type mover struct {
	mu      sync.Mutex
	idle    []*pipe
	made    int
	buffers sync.Pool
}

type pipe struct{ r, w int }

// move copies src to dst until src ends.
func (m *mover) move(dst, src stream) error {
	read := m.read
	if emulated, ok := src.(*doorStream); ok {
		read = func(fd int) (chunk, error) {
			return m.copy(func(into []byte) (int, error) { return emulated.read(fd, into) })
		}
	}
	from, err := src.SyscallConn()
	if err != nil {
		return err
	}
	to, err := dst.SyscallConn()
	if err != nil {
		return err
	}
	for {
		var c chunk
		var readErr error
		if err := from.Read(func(fd uintptr) bool {
			c, readErr = read(int(fd))
			return !errors.Is(readErr, unix.EAGAIN)
		}); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
		err := c.writeTo(to)
		m.release(c)
		if errors.Is(err, unix.ECONNRESET) {
			return errPeerReset
		} else if err != nil {
			return errPeerClosed
		}
	}
}

// chunk is data in flight, in a pipe or else in a buffer.
type chunk struct {
	pipe       *pipe
	buffer     *[bufferSize]byte
	sent, size int
}

// read takes what fd has to give, without waiting.
func (m *mover) read(fd int) (chunk, error) {
	if c := (chunk{pipe: m.borrow()}); c.pipe != nil {
		n, err := splice(fd, c.pipe.w, pipeSize)
		if n > 0 {
			c.size = n
			return c, nil
		}
		m.release(c)
		if err != nil && !errors.Is(err, unix.EAGAIN) {
			return chunk{}, err
		}
	}
	// Splice stalls at urgent data, where a read does not.
	return m.copy(func(into []byte) (int, error) { return unix.Read(fd, into) })
}

// copy reads into a buffer.
func (m *mover) copy(read func([]byte) (int, error)) (chunk, error) {
	var c chunk
	c.buffer, _ = m.buffers.Get().(*[bufferSize]byte)
	if c.buffer == nil {
		c.buffer = new([bufferSize]byte)
	}
	n, err := read(c.buffer[:])
	if n == 0 && err == nil {
		err = io.EOF
	}
	if err != nil {
		m.release(c)
		return chunk{}, err
	}
	c.size = n
	return c, nil
}

func (c *chunk) writeTo(to syscall.RawConn) error {
	var err error
	if waitErr := to.Write(func(fd uintptr) bool {
		for c.sent < c.size {
			var n int
			if c.pipe != nil {
				n, err = splice(c.pipe.r, int(fd), c.size-c.sent)
			} else {
				n, err = unix.SendmsgN(int(fd), c.buffer[c.sent:c.size], nil, nil, unix.MSG_NOSIGNAL)
			}
			if err != nil {
				return !errors.Is(err, unix.EAGAIN)
			}
			c.sent += n
		}
		return true
	}); waitErr != nil {
		return waitErr
	}
	return err
}

func splice(from, to, size int) (int, error) {
	for {
		n, err := unix.Splice(from, nil, to, nil, size, unix.SPLICE_F_NONBLOCK)
		if !errors.Is(err, unix.EINTR) {
			return int(n), err
		}
	}
}

// borrow returns an empty pipe, or nil if there is none to be had.
func (m *mover) borrow() *pipe {
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := len(m.idle) - 1; last >= 0 {
		p := m.idle[last]
		m.idle = m.idle[:last]
		return p
	}
	var fds [2]int
	if m.made == maxPipes || unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	m.made++
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // A small pipe is only slower.
	return &pipe{r: fds[0], w: fds[1]}
}

func (m *mover) release(c chunk) {
	if c.buffer != nil {
		m.buffers.Put(c.buffer)
	}
	if c.pipe == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.sent == c.size {
		m.idle = append(m.idle, c.pipe)
		return
	}
	// What is left in it must not reach another connection.
	c.pipe.close()
	m.made--
}

// close must follow the last move.
func (m *mover) close() {
	for _, p := range m.idle {
		p.close()
	}
	m.idle = nil
}

func (p *pipe) close() {
	unix.Close(p.r)
	unix.Close(p.w)
}

// hasBacklog reports whether a connection waits to be accepted.
func hasBacklog(l listener) bool {
	return ask(l, func(fd int) bool { return poll(fd, unix.POLLIN, 0) })
}

// poll reports whether fd has an event within some milliseconds.
func poll(fd int, event int16, patience int) bool {
	ready := []unix.PollFd{{Fd: int32(fd), Events: event}}
	for {
		if _, err := unix.Poll(ready, patience); !errors.Is(err, unix.EINTR) {
			return ready[0].Revents&event != 0
		}
	}
}

// hasUnsent reports whether a live peer has yet to acknowledge some data.
func hasUnsent(c stream) bool {
	return ask(c, func(fd int) bool {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || info.State == unix.BPF_TCP_CLOSE {
			return false
		}
		// The end of the stream counts as one byte, and is not worth a wait.
		end := 0
		if info.State != unix.BPF_TCP_ESTABLISHED && info.State != unix.BPF_TCP_CLOSE_WAIT {
			end = 1
		}
		queued, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err == nil && queued > end
	})
}

// ask puts a question to a socket. The answer for a closed one is no.
func ask(socket syscall.Conn, question func(fd int) bool) (yes bool) {
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) { yes = question(int(fd)) }) == nil && yes
}
