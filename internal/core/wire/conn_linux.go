package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxMessage     = 64 << 20
	maxDescriptors = 16
)

// Conn is one end of a unix stream socket. Writes are safe for concurrent use.
type Conn struct {
	file    *os.File
	raw     syscall.RawConn
	writing sync.Mutex
}

// Parcel is what came with some bytes.
type Parcel struct {
	FDs []int
	// Pid is the sender, if the socket has SO_PASSCRED.
	Pid int
}

// Close closes the descriptors.
func (p Parcel) Close() {
	for _, fd := range p.FDs {
		unix.Close(fd)
	}
}

// Pair returns a connected pair of close-on-exec sockets.
func Pair() ([2]int, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	return fds, os.NewSyscallError("socketpair", err)
}

// inUse holds the descriptor of each open Conn.
var inUse sync.Map

// IsConn reports whether fd belongs to a Conn.
func IsConn(fd int) bool {
	_, found := inUse.Load(fd)
	return found
}

// Open takes over fd, and closes it on failure.
func Open(fd int) (*Conn, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	inUse.Store(fd, nil)
	c := &Conn{file: os.NewFile(uintptr(fd), "control socket")}
	var err error
	c.raw, err = c.file.SyscallConn()
	return c, err
}

// Close closes the socket and wakes whatever waits on it.
func (c *Conn) Close() {
	_ = c.raw.Control(func(fd uintptr) {
		// A fork can hold a copy for a moment, which must not delay the peer's end-of-file.
		_ = unix.Shutdown(int(fd), unix.SHUT_RDWR)
		inUse.Delete(int(fd))
	})
	c.file.Close()
}

// CloseRead lets Read take what has arrived, and then end, whoever still has the other end.
func (c *Conn) CloseRead() {
	_ = c.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RD) }) // These fail only if it is closed.
}

// Write sends all of data, with fds attached to its first byte.
func (c *Conn) Write(data []byte, fds ...int) error { return c.WriteAll([][]byte{data}, fds...) }

// WriteAll is Write for data that is in pieces.
func (c *Conn) WriteAll(pieces [][]byte, fds ...int) error {
	pieces = slices.Clone(pieces)
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	var failed error
	err := c.raw.Write(func(fd uintptr) bool {
		for len(pieces) > 0 && failed == nil {
			n, err := unix.SendmsgBuffers(int(fd), pieces, rights, nil, unix.MSG_NOSIGNAL)
			switch {
			case err == nil:
				for rights = nil; len(pieces) > 0 && n >= len(pieces[0]); pieces = pieces[1:] {
					n -= len(pieces[0])
				}
				if n > 0 {
					pieces[0] = pieces[0][n:]
				}
			case errors.Is(err, unix.EAGAIN):
				return false
			case !errors.Is(err, unix.EINTR):
				failed = os.NewSyscallError("sendmsg", err)
			}
		}
		return true
	})
	return errors.Join(err, failed)
}

// Read fills data.
func (c *Conn) Read(data []byte) (Parcel, error) {
	var parcel Parcel
	var failed error
	control := make([]byte, unix.CmsgSpace(4*maxDescriptors)+unix.CmsgSpace(unix.SizeofUcred))
	err := c.raw.Read(func(fd uintptr) bool {
		for len(data) > 0 && failed == nil {
			n, controlLen, flags, _, err := unix.Recvmsg(int(fd), data, control, unix.MSG_CMSG_CLOEXEC)
			switch {
			case errors.Is(err, unix.EAGAIN):
				return false
			case errors.Is(err, unix.EINTR):
			case err != nil:
				failed = os.NewSyscallError("recvmsg", err)
			case n == 0:
				failed = io.EOF
			default:
				data, failed = data[n:], parcel.unpack(control[:controlLen])
				if flags&unix.MSG_CTRUNC != 0 {
					failed = os.NewSyscallError("receive descriptors", unix.EMFILE)
				}
			}
		}
		return true
	})
	err = errors.Join(err, failed)
	if err != nil {
		parcel.Close()
		return Parcel{}, err
	}
	return parcel, nil
}

func (p *Parcel) unpack(control []byte) error {
	messages, err := unix.ParseSocketControlMessage(control)
	for i := range messages {
		if fds, err := unix.ParseUnixRights(&messages[i]); err == nil {
			p.FDs = append(p.FDs, fds...)
		} else if sender, err := unix.ParseUnixCredentials(&messages[i]); err == nil {
			p.Pid = int(sender.Pid)
		}
	}
	return err
}

// Await blocks the calling thread until there is something to read. For a
// goroutine that is locked to its thread, that is quicker than parking.
func (c *Conn) Await() {
	// Any failure shows again in the Read that follows.
	_ = c.raw.Control(func(fd uintptr) {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
	})
}

// Send writes one value, made of structs, slices, pointers, strings, booleans and integers.
func Send[T any](c *Conn, value *T, fds ...int) error {
	data := encode(make([]byte, 4, 1536), reflect.ValueOf(value).Elem())
	binary.NativeEndian.PutUint32(data, uint32(len(data)-4))
	return c.Write(data, fds...)
}

// Receive reads one value that Send wrote.
func Receive[T any](c *Conn) (*T, Parcel, error) {
	var header [4]byte
	parcel, err := c.Read(header[:])
	if err != nil {
		return nil, Parcel{}, err
	}
	value := new(T)
	if size := binary.NativeEndian.Uint32(header[:]); size > maxMessage {
		err = errDamaged
	} else {
		body := make([]byte, size)
		_, err = c.Read(body)
		if err == nil {
			_, err = decode(body, reflect.ValueOf(value).Elem())
		}
	}
	if err != nil {
		parcel.Close()
		return nil, Parcel{}, err
	}
	return value, parcel, nil
}
