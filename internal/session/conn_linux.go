package session

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// Until a peer has proved itself, it can make the other end hold little.
	maxOpening = 8 << 20
	maxFiles   = 4
)

var errHungUp = errors.New("the other end hung up")

// conn carries JSON values, each after its length, and descriptors with them.
type conn struct {
	file    *os.File
	raw     syscall.RawConn
	limit   uint32
	writing sync.Mutex
}

// parcel is what the kernel delivered with a message.
type parcel struct {
	files []*os.File
	// sender is a pid, or zero if it is not known or more than one process wrote the message.
	sender int
}

func (p parcel) close() {
	for _, file := range p.files {
		file.Close()
	}
}

// newSocket returns one that is told who sends each message. Those that it accepts are too.
func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// newConn takes over a socket that does not block.
func newConn(fd int) *conn {
	c := &conn{file: os.NewFile(uintptr(fd), "control socket"), limit: maxOpening}
	c.raw, _ = c.file.SyscallConn() // It fails only for a nil file.
	return c
}

func (c *conn) close() { c.file.Close() }

// descriptorOf is File.Fd, which would make a descriptor that other processes share blocking.
func descriptorOf(file *os.File) (fd int) {
	fd = -1
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(open uintptr) { fd = int(open) }) // Whatever uses -1 reports it.
	}
	return fd
}

func (c *conn) send(value any, files ...*os.File) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if len(body) > math.MaxInt32 {
		return errors.New("the message is too long")
	}
	data := append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body))), body...)
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = descriptorOf(file)
		}
		rights = unix.UnixRights(fds...)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	var failed error
	err = c.raw.Write(func(fd uintptr) bool {
		for len(data) > 0 && failed == nil {
			switch n, err := unix.SendmsgN(int(fd), data, rights, nil, unix.MSG_NOSIGNAL); {
			case err == nil:
				data, rights = data[n:], nil
			case errors.Is(err, unix.EAGAIN):
				return false
			case !errors.Is(err, unix.EINTR):
				failed = err
			}
		}
		return true
	})
	return errors.Join(err, failed)
}

func (c *conn) receive(value any) (parcel, error) {
	var header [4]byte
	got := parcel{sender: -1}
	err := c.read(header[:], &got)
	size := binary.BigEndian.Uint32(header[:])
	if err == nil && size > c.limit {
		err = errors.New("the message is too long")
	}
	if err == nil {
		body := make([]byte, size)
		if err = c.read(body, &got); err == nil {
			err = json.Unmarshal(body, value)
		}
	}
	if err != nil {
		got.close()
		return parcel{}, err
	}
	return got, nil
}

func (c *conn) read(data []byte, into *parcel) error {
	var failed error
	extra := make([]byte, unix.CmsgSpace(4*maxFiles)+unix.CmsgSpace(unix.SizeofUcred))
	err := c.raw.Read(func(fd uintptr) bool {
		for len(data) > 0 && failed == nil {
			n, extraSize, flags, _, err := unix.Recvmsg(int(fd), data, extra, unix.MSG_CMSG_CLOEXEC)
			switch {
			case errors.Is(err, unix.EAGAIN):
				return false
			case errors.Is(err, unix.EINTR):
			case err != nil:
				failed = err
			case n == 0:
				failed = errHungUp
			default:
				data, failed = data[n:], into.unpack(extra[:extraSize])
				if flags&unix.MSG_CTRUNC != 0 || len(into.files) > maxFiles {
					failed = unix.EMFILE
				}
			}
		}
		return true
	})
	return errors.Join(err, failed)
}

func (p *parcel) unpack(extra []byte) error {
	messages, err := unix.ParseSocketControlMessage(extra)
	sender := 0
	for i := range messages {
		if fds, err := unix.ParseUnixRights(&messages[i]); err == nil {
			for _, fd := range fds {
				p.files = append(p.files, os.NewFile(uintptr(fd), "the client's stream"))
			}
		} else if credentials, err := unix.ParseUnixCredentials(&messages[i]); err == nil {
			sender = int(credentials.Pid)
		}
	}
	if p.sender >= 0 && p.sender != sender {
		sender = 0
	}
	p.sender = sender
	return err
}
