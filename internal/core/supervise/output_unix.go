//go:build unix

package supervise

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Buffers start small, as most commands print little.
const (
	smallBuffer = 4 << 10
	largeBuffer = 1 << 20
	// busyAfter is how much a stream carries before it is treated as a flood.
	busyAfter = 64 << 10
	// breather lets a flood's pipe fill, so that it is not emptied write by write.
	breather = 150 * time.Microsecond
)

// output carries one stream from the command to a writer.
type output struct {
	*streams
	ours, theirs *os.File
	to, tap      io.Writer
	quota        *quota
	shared       bool
	// atEnd, if not nil, is called if the command ends the stream while it runs.
	atEnd func()
	// leftover is Job.Leftover, for a standard stream with that number.
	leftover func(*os.File, int)
	number   int

	buffer []byte
	moved  int64
	// ended is why the stream is over.
	ended error
	// direct is the writer, if it is a pipe that the kernel can fill without a copy.
	direct *os.File
}

func (o *output) carry() error {
	defer o.ours.Close() // A command that goes on writing gets SIGPIPE, as it would outside.
	raw, err := o.ours.SyscallConn()
	if err != nil {
		return err
	}
	o.buffer = make([]byte, smallBuffer)
	err = raw.Read(func(fd uintptr) bool { return o.drain(int(fd), busyAfter) })
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = raw.Control(func(fd uintptr) { o.drainRest(int(fd)) })
	case err == nil && o.ended == nil:
		err = o.carryFlood(raw)
	}
	if o.atEnd != nil && errors.Is(o.ended, errEnded) && o.dead.Err() == nil {
		o.atEnd()
	}
	if errors.Is(o.ended, errEnded) || errors.Is(o.ended, unix.ECONNRESET) && o.atEnd != nil || errors.Is(o.ended, unix.EPIPE) {
		o.ended = nil
	}
	return errors.Join(err, o.ended)
}

// drain moves output until limit bytes have been moved in all. It reports false if the pipe ran empty first.
func (o *output) drain(fd int, limit int64) bool {
	for o.ended == nil && o.moved < limit {
		switch err := o.move(fd); {
		case o.abandoned.Load():
			o.ended = errEnded
		case errors.Is(err, errEmpty):
			return false
		case !errors.Is(err, unix.EINTR):
			o.ended = err
		}
	}
	return true
}

// drainRest is for a command that has ended. The pipe holds the rest, whoever else may have its other end.
func (o *output) drainRest(fd int) {
	if o.leftover == nil {
		o.drain(fd, o.moved+4*largeBuffer)
		return
	}
	waiting, _ := unix.IoctlGetInt(fd, bytesInPipe) // What comes later is not this command's. If this fails, one read is.
	o.drain(fd, o.moved+int64(waiting)+1)
	if errors.Is(o.ended, errEnded) && !o.abandoned.Load() {
		return
	}
	// Without a reader, a process in the background would get SIGPIPE.
	if kept, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		o.leftover(os.NewFile(uintptr(kept), "output"), o.number)
	}
}

// carryFlood takes the pipe away from Go's poller, which wakes for every write.
func (o *output) carryFlood(raw syscall.RawConn) (err error) {
	fd := -1
	if failed := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil || err != nil {
		return errors.Join(failed, err)
	}
	defer unix.Close(fd)
	over, hangUp, err := os.Pipe()
	if err != nil {
		return err
	}
	defer over.Close()
	defer hangUp.Close()
	defer context.AfterFunc(o.dead, func() { _, _ = hangUp.Write([]byte{0}) })() // It fails only if this has returned.
	o.ours.Close()
	o.buffer = make([]byte, largeBuffer/4)
	o.widen(fd)
	waits := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(over.Fd()), Events: unix.POLLIN}}
	for o.ended == nil && o.dead.Err() == nil {
		if before := o.moved; o.drain(fd, o.moved+largeBuffer) {
			continue
		} else if o.moved-before >= smallBuffer {
			pause := unix.NsecToTimeval(int64(breather))
			_, _ = unix.Select(0, nil, nil, nil, &pause) // Cut short, it only saves less.
		}
		_, _ = unix.Poll(waits, -1) // Whatever ends the wait, the pipe is tried again.
	}
	if o.dead.Err() != nil { // Otherwise the writer has failed, and the command must not write on to leftover.
		o.drainRest(fd)
	}
	return nil
}

var (
	errEmpty = errors.New("the pipe is empty")
	errEnded = errors.New("the pipe has no writer")
)

// move passes on what one read finds.
func (o *output) move(fd int) error {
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
	if allowed := o.quota.take(n); allowed < n {
		o.fail(errTooMuchOutput)
		if n = allowed; n == 0 {
			return nil
		}
	}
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
