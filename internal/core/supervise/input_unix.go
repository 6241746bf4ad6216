//go:build unix

package supervise

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// input carries the caller's reader to the command. From a file it takes as
// little more than the command read as it can, so that a shell loop which runs
// confine keeps its own input.
type input struct {
	from         io.Reader
	ours, theirs *os.File
	// file is the reader, if it is one. Closing hangUp then makes over readable.
	file         *os.File
	over, hangUp *os.File
	done         chan struct{}
	// unsent is what was read and not yet written to the pipe.
	unsent int
}

func (in *input) carry() error {
	if in.file != nil && !in.lend() {
		return nil
	}
	buffer := make([]byte, 64<<10)
	for in.file == nil || in.await(in.file, unix.POLLIN) {
		n, err := in.from.Read(buffer)
		written, closed := in.ours.Write(buffer[:n])
		in.unsent = n - written
		switch {
		case closed != nil, errors.Is(err, io.EOF):
			return nil
		case in.file != nil && (errors.Is(err, unix.EBADF) || errors.Is(err, unix.EIO) || errors.Is(err, unix.ECONNRESET)):
			return nil // A write-only file, as nohup leaves, or a terminal or a peer that is gone.
		case err != nil:
			return err
		}
	}
	return nil
}

// await reports whether file became ready before the run ended.
func (in *input) await(file *os.File, event int16) bool {
	ended := false
	withFD(file, func(fd int) {
		withFD(in.over, func(over int) {
			fds := []unix.PollFd{{Fd: int32(fd), Events: event}, {Fd: int32(over), Events: unix.POLLIN}}
			for {
				if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
					break
				}
			}
			ended = fds[1].Revents != 0
		})
	})
	return !ended
}

// withFD calls use unless the file is closed. Unlike Fd, it leaves the file's mode alone.
func withFD(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// unread is how much is in the pipe.
func (in *input) unread() (n int) {
	withFD(in.theirs, func(fd int) { n, _ = unix.IoctlGetInt(fd, bytesInPipe) }) // Unknown counts as none.
	return n
}

// finish waits for a file, and gives back what the command left of it. Any other
// reader may block for ever, so its goroutine is left to end at its next write.
func (in *input) finish() {
	defer in.theirs.Close()
	defer in.ours.Close()
	if in.file == nil {
		return
	}
	defer in.over.Close()
	defer in.hangUp.Close()
	if in.done == nil {
		return
	}
	// These fail only if carry has already ended.
	_, _ = in.hangUp.Write([]byte{0})
	_ = in.ours.SetWriteDeadline(time.Unix(1, 0))
	select {
	case <-in.done:
		_, _ = in.file.Seek(-int64(in.unsent+in.unread()), io.SeekCurrent) // Only some files can.
	case <-time.After(deliveryGrace):
	}
}
