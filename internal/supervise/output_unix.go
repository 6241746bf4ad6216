//go:build unix

package supervise

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Buffers start small, as most commands print little.
const (
	smallBuffer = 4 << 10
	largeBuffer = 1 << 20
)

// output carries one stream from the command to a writer.
type output struct {
	*streams
	ours, theirs *os.File
	to, tap      io.Writer
	shared       bool

	buffer []byte
	moved  int64
	// direct is the writer, if it is a pipe that the kernel can fill without a copy.
	direct *os.File
}

func (o *output) carry() error {
	defer o.ours.Close() // A command that goes on writing gets SIGPIPE, as it would outside.
	raw, err := o.ours.SyscallConn()
	if err != nil {
		return err
	}
	var ended error
	// drain reports whether the stream has ended.
	drain := func(fd uintptr, limit int64) bool {
		for ended == nil && o.moved < limit && !o.abandoned.Load() {
			switch err := o.move(int(fd)); {
			case errors.Is(err, errEmpty):
				return false
			case !errors.Is(err, unix.EINTR):
				ended = err
			}
		}
		return true
	}
	err = raw.Read(func(fd uintptr) bool { return drain(fd, 1<<62) })
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// The tree is dead, so the pipe holds the rest, whoever else may have its other end.
		err = raw.Control(func(fd uintptr) { drain(fd, o.moved+4*largeBuffer) })
	}
	if errors.Is(ended, errEnded) || errors.Is(ended, unix.EPIPE) {
		ended = nil
	}
	return errors.Join(err, ended)
}

var (
	errEmpty = errors.New("the pipe is empty")
	errEnded = errors.New("the pipe has no writer")
)

// move passes on what one read finds.
func (o *output) move(fd int) error {
	if o.buffer == nil {
		o.buffer = make([]byte, smallBuffer)
	} else if len(o.buffer) == smallBuffer && o.moved > 16*smallBuffer {
		o.buffer = make([]byte, largeBuffer/4)
		o.widen(fd)
	}
	if o.direct != nil {
		return o.splice(fd)
	}
	n, err := unix.Read(fd, o.buffer)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return errEmpty
	case err != nil:
		return err
	case n == 0:
		return errEnded
	}
	o.moved += int64(n)
	if o.tap != nil {
		_, _ = o.tap.Write(o.buffer[:n]) // It only looks.
	}
	if o.shared {
		o.writing.Lock()
		defer o.writing.Unlock()
	}
	written, err := o.to.Write(o.buffer[:n])
	if err == nil && written < n {
		return io.ErrShortWrite
	}
	return err
}
