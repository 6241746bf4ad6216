//go:build linux || darwin

package terminal

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/engine"
)

// role is how much of the caller's terminal a run has.
type role int

const (
	// watching has the screen only, because standard input is something else.
	watching role = iota
	// sharing has the keyboard too, but standard output is something else,
	// perhaps a pager that needs the terminal. The caller's terminal goes on
	// editing lines, until the command asks for single keys or no echo.
	sharing
	// owning has everything: the caller's terminal is raw, and the run's own does the work.
	owning
)

// Session joins the run's terminal, inner, to the caller's, outer.
type Session struct {
	role    role
	outer   int // for modes, size and keys
	screen  screen
	master  *os.File
	slave   *os.File
	inner   int // master's descriptor
	signals chan<- os.Signal

	events   chan os.Signal
	stops    chan struct{}
	done     chan struct{}
	doneFile *os.File // readable once done is closed
	doneFD   int
	doneEnd  *os.File
	relays   sync.WaitGroup

	// keyboard is held by whoever reads outer. It is taken before mu.
	keyboard sync.Mutex

	mu      sync.Mutex
	saved   *unix.Termios // outer's own modes, while they are changed
	size    unix.Winsize
	stopped bool      // the command is stopped
	asked   time.Time // when the user last asked to suspend
}

// Attach replaces each stream of cmd that is the caller's terminal with a new
// one. It returns nil if there is none. Job control is sent to signals.
func Attach(cmd *confine.Command, signals chan<- os.Signal) (*Session, error) {
	return AttachWith(cmd, signals, pty.Open)
}

// AttachWith is [Attach] for a terminal that newTerminal makes.
func AttachWith(cmd *confine.Command, signals chan<- os.Signal, newTerminal func() (master, slave *os.File, err error)) (*Session, error) {
	in, out, errs := terminalOf(cmd.Stdin), terminalOf(cmd.Stdout), terminalOf(cmd.Stderr)
	outer := firstOf(in, out, errs)
	if outer == nil {
		return nil, nil
	}
	out, errs = ifSame(out, outer), ifSame(errs, outer)
	s := &Session{
		outer:   int(outer.Fd()),
		screen:  screen{file: firstOf(out, errs, outer), switched: map[string]byte{}},
		signals: signals,
		events:  make(chan os.Signal, 8),
		stops:   make(chan struct{}, 1),
		done:    make(chan struct{}),
	}
	switch {
	case in != nil && out != nil:
		s.role = owning
	case in != nil:
		s.role = sharing
	}
	if err := s.open(newTerminal); err != nil {
		return nil, fmt.Errorf("make a terminal for the command: %w (redirect the standard streams to run without one)", err)
	}
	if in != nil {
		cmd.Stdin = s.slave
	}
	if out != nil {
		cmd.Stdout = s.slave
	}
	if errs != nil {
		cmd.Stderr = s.slave
	}

	signal.Notify(s.events, unix.SIGWINCH, unix.SIGCONT, unix.SIGQUIT)
	if s.role != owning {
		signal.Notify(s.events, unix.SIGTSTP)
	}
	s.adjust()
	s.relays.Go(s.relayOutput)
	s.relays.Go(s.relayKeys)
	s.relays.Go(s.control)
	return s, nil
}

func (s *Session) open(newTerminal func() (master, slave *os.File, err error)) (err error) {
	s.master, s.slave, err = newTerminal()
	if err != nil {
		return err
	}
	s.inner = int(s.master.Fd())
	s.doneFile, s.doneEnd, err = os.Pipe()
	s.doneFD = int(s.doneFile.Fd())
	if max(s.inner, s.doneFD) >= unix.FD_SETSIZE {
		err = unix.EMFILE
	}
	err = errors.Join(err, unix.SetNonblock(s.inner, true), s.setInnerModes())
	if err != nil {
		s.closeFiles()
	}
	return err
}

// Options returns what the run needs to know of the terminal.
func (s *Session) Options() engine.Options {
	return engine.Options{Terminal: s.slave, Stopped: func() {
		select {
		case s.stops <- struct{}{}:
		default:
		}
	}}
}

// ShowThrough has the run's output pass through live.
func (s *Session) ShowThrough(live *display.Live) {
	live.Start(s.screen.file, s.screen.fullScreen.Load)
	s.screen.mu.Lock()
	defer s.screen.mu.Unlock()
	s.screen.through = live
}

// Close shows the last of the output and puts the caller's terminal back as it was.
func (s *Session) Close() {
	close(s.done)
	s.doneEnd.Close()
	s.relays.Wait()
	signal.Stop(s.events)
	s.screen.drain(s.inner)
	s.screen.reset()
	s.release()
	s.closeFiles()
}

func (s *Session) closeFiles() {
	for _, file := range []*os.File{s.slave, s.master, s.doneFile, s.doneEnd} {
		file.Close()
	}
}

// terminalOf returns stream if it is a terminal.
func terminalOf(stream any) *os.File {
	file, ok := stream.(*os.File)
	if !ok {
		return nil
	}
	// Fd would make a descriptor that other processes share blocking.
	raw, err := file.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { _, err = unix.IoctlGetTermios(int(fd), getModes) }) != nil || err != nil {
		return nil
	}
	return file
}

func firstOf(files ...*os.File) *os.File {
	for _, file := range files {
		if file != nil {
			return file
		}
	}
	return nil
}

// ifSame returns file if it is the same terminal as outer. /dev/tty is another
// file, but shares the terminal's foreground group.
func ifSame(file, outer *os.File) *os.File {
	if file == nil {
		return nil
	}
	a, errA := file.Stat()
	b, errB := outer.Stat()
	if errA == nil && errB == nil && os.SameFile(a, b) {
		return file
	}
	groupA, errA := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	groupB, errB := unix.IoctlGetInt(int(outer.Fd()), unix.TIOCGPGRP)
	if errA == nil && errB == nil && groupA == groupB {
		return file
	}
	return nil
}
