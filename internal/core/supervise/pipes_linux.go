package supervise

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/wire"
)

const bytesInPipe = unix.TIOCINQ

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

func isControlSocket(fd int) bool { return wire.IsConn(fd) }

// isStandardTerminal reports whether fd is the terminal of one of this process's standard streams, under any name.
func isStandardTerminal(fd int) bool {
	device, err := unix.IoctlGetUint32(fd, unix.TIOCGDEV)
	return err == nil && slices.ContainsFunc([]int{0, 1, 2}, func(standard int) bool {
		other, err := unix.IoctlGetUint32(standard, unix.TIOCGDEV)
		return err == nil && other == device
	})
}

// widen readies a stream that has turned out to be busy.
func (o *output) widen(fd int) {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, largeBuffer) // A narrow pipe works too.
	if file, _ := o.to.(*os.File); file != nil && o.tap == nil && o.quota == nil && isPipe(file) {
		o.direct = file
		withFD(file, func(to int) {
			if size, _ := unix.FcntlInt(uintptr(to), unix.F_GETPIPE_SZ, 0); size < largeBuffer {
				_, _ = unix.FcntlInt(uintptr(to), unix.F_SETPIPE_SZ, largeBuffer) // As above.
			}
		})
	}
}

// splice moves pages from pipe to pipe.
func (o *output) splice(fd int) (err error) {
	const patienceMs = 100
	err = os.ErrClosed
	withFD(o.direct, func(to int) {
		moved, failed := unix.Splice(fd, nil, to, nil, largeBuffer, unix.SPLICE_F_NONBLOCK)
		err = failed
		switch {
		case errors.Is(err, unix.EAGAIN):
			if waiting, _ := unix.IoctlGetInt(fd, bytesInPipe); waiting == 0 {
				err = errEmpty
			} else {
				_, err = unix.Poll([]unix.PollFd{{Fd: int32(to), Events: unix.POLLOUT}}, patienceMs)
			}
		case err == nil && moved == 0:
			err = errEnded
		case err == nil:
			o.moved += moved
		}
	})
	return err
}

// lend shows the command the start of a pipe without taking it, and then takes
// what the command read. It reports whether the run goes on.
func (in *input) lend() (goesOn bool) {
	if !isPipe(in.file) {
		return true
	}
	if !in.await(in.file, unix.POLLIN) {
		return false
	}
	resize := func(size int) {
		withFD(in.ours, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size) }) // At worst more is taken.
	}
	resize(1) // With room for one page, the pipe is writable again only when it is empty.
	defer resize(64 << 10)
	var lent int64
	withFD(in.file, func(from int) {
		withFD(in.ours, func(to int) { lent, _ = unix.Tee(from, to, largeBuffer, unix.SPLICE_F_NONBLOCK) })
	})
	if lent <= 0 {
		return true // The plain copy finds the end, or the error.
	}
	goesOn = in.await(in.ours, unix.POLLOUT)
	if !goesOn {
		lent -= int64(in.unread())
	}
	_, _ = io.CopyN(io.Discard, in.file, lent) // The bytes are known to be there.
	return goesOn
}

// sealedCopy returns a file, open for reading, that holds content for good and looks like the original.
func sealedCopy(content io.Reader, original os.FileInfo) (*os.File, error) {
	fd, err := unix.MemfdCreate("input", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	name := "/proc/self/fd/" + strconv.Itoa(fd)
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return nil, err
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	if err := errors.Join(err, file.Chmod(original.Mode().Perm()|0o400), os.Chtimes(name, original.ModTime(), original.ModTime())); err != nil {
		return nil, err
	}
	return os.Open(name)
}
