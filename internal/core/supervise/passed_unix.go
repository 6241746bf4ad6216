//go:build unix

package supervise

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// direction is which way a descriptor of the caller's is relayed.
type direction uint8

const (
	toCommand direction = iota + 1
	fromCommand
	bothWays
)

func directionOf(fd int) (direction, error) {
	var stat unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || unix.Fstat(fd, &stat) != nil {
		return 0, errors.New("it is not open")
	}
	kind, access := stat.Mode&unix.S_IFMT, flags&unix.O_ACCMODE
	socketType, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE) // What is no socket has none.
	listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	switch {
	case isControlSocket(fd):
		return 0, errors.New("it is one of confine's own")
	case listens != 0:
		return 0, errors.New("it is a listening socket, and only a connection can be relayed")
	case socketType == unix.SOCK_STREAM:
		return bothWays, nil
	case kind != unix.S_IFREG && kind != unix.S_IFIFO && kind != unix.S_IFCHR:
		return 0, errors.New("it is not a file, a pipe, a terminal or a stream socket")
	case access == unix.O_RDONLY:
		return toCommand, nil
	case access == unix.O_WRONLY, kind == unix.S_IFCHR, flags&unix.O_APPEND != 0:
		return fromCommand, nil
	default:
		return 0, errors.New("it is open for both reading and writing, and a relay goes one way")
	}
}

// CanRelay says why a descriptor of this process cannot be passed to a command, or nil.
func CanRelay(fd int) error {
	_, err := directionOf(fd)
	return err
}

func duplicate(fd int) (*os.File, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(own), "descriptor "+strconv.Itoa(fd)), nil
}

// pass relays one of the caller's descriptors.
func (s *streams) pass(fd int, terminal *os.File) error {
	way, err := directionOf(fd)
	if err != nil {
		return err
	}
	if terminal != nil && isStandardTerminal(fd) {
		s.passed = append(s.passed, terminal)
		return nil
	}
	callers, err := duplicate(fd)
	if err != nil {
		return err
	}
	s.copies = append(s.copies, callers)
	var theirs *os.File
	switch way {
	case toCommand:
		theirs, err = s.addInput(callers)
	case fromCommand:
		if theirs = s.pipeTo(callers); theirs == nil {
			theirs, err = s.addOutput(&output{to: callers})
		}
	case bothWays:
		theirs, err = s.addSocket(callers)
	}
	s.passed = append(s.passed, theirs)
	return err
}

// pipeTo returns the command's end of a pipe that already leads to file, or nil. One pipe keeps the order, as after 3>&1.
func (s *streams) pipeTo(file *os.File) *os.File {
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeDevice != 0 { // One device node can stand for many terminals.
		return nil
	}
	for _, out := range s.outputs {
		if to, ok := out.to.(interface{ Stat() (os.FileInfo, error) }); ok {
			if other, err := to.Stat(); err == nil && os.SameFile(info, other) {
				return out.theirs
			}
		}
	}
	return nil
}

// addSocket relays a socket through a pair of the run's own. Each direction has descriptors of its own to close.
func (s *streams) addSocket(callers *os.File) (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	in, out := &input{from: callers}, &output{streams: s, to: callers}
	errs := [6]error{unix.SetNonblock(pair[0], true)}
	in.ours, errs[1] = duplicate(pair[0])
	out.ours, errs[2] = duplicate(pair[0])
	in.theirs, errs[3] = duplicate(pair[1])
	out.theirs, errs[4] = duplicate(pair[1])
	// The kernel picks a name. Without one, the command could bind any of the host's abstract names.
	errs[5] = unix.Bind(pair[1], &unix.SockaddrUnix{})
	out.atEnd = func() { endWriting(callers) }
	s.outputs = append(s.outputs, out)
	return out.theirs, errors.Join(append(errs[:], s.feed(in))...)
}

// endWriting passes on an end of file through a socket, which others may still hold. It does nothing to a pipe.
func endWriting(file *os.File) {
	withFD(file, func(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) })
}
