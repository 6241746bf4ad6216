//go:build linux || darwin

package terminal

import "golang.org/x/sys/unix"

// A terminal that refuses a change of modes or size has hung up, and the
// hang-up signal ends the run, so those errors are dropped in this file.

const lineEditing = unix.ICANON | unix.ECHO

// foreground reports whether this process may use the keyboard and set modes.
// A terminal that does not control this process has no background.
func (s *Session) foreground() bool {
	group, err := unix.IoctlGetInt(s.outer, unix.TIOCGPGRP)
	return err != nil || int(int32(group)) == unix.Getpgrp()
}

// setInnerModes starts the run's terminal as a copy of the caller's.
func (s *Session) setInnerModes() error {
	source := int(s.slave.Fd())
	if s.role == owning && s.foreground() { // Otherwise the modes are another program's.
		source = s.outer
	}
	modes, err := unix.IoctlGetTermios(source, getModes)
	if err != nil {
		return err
	}
	switch s.role {
	case sharing:
		modes.Oflag &^= unix.OPOST
		modes.Lflag |= unix.EXTPROC // Lines arrive edited and echoed.
	case watching:
		modes.Oflag &^= unix.OPOST
		// No key ever comes, so a prompt on /dev/tty reads the end of a file.
		modes.Lflag &^= lineEditing
		modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 0, 0
	}
	return unix.IoctlSetTermios(int(s.slave.Fd()), setModes, modes)
}

// adjust brings the inner size and the outer modes up to date, and reports
// whether the keys that are typed now are the run's.
func (s *Session) adjust() (listening bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size, err := unix.IoctlGetWinsize(s.outer, unix.TIOCGWINSZ); err == nil && *size != s.size {
		s.size = *size
		_ = unix.IoctlSetWinsize(s.inner, unix.TIOCSWINSZ, size)
	}
	if s.role == watching || !s.foreground() {
		return false
	}
	current, err := unix.IoctlGetTermios(s.outer, getModes)
	if err != nil {
		return false
	}
	if s.role == owning {
		s.hold(current, makeRaw)
		return true
	}

	if s.saved == nil && current.Lflag&lineEditing != lineEditing {
		return false // A pager or a password prompt in the same pipeline has the keyboard.
	}
	inner, err := unix.IoctlGetTermios(s.inner, getModes)
	if err != nil || inner.Lflag&lineEditing == lineEditing {
		s.release()
		return true
	}
	s.hold(current, func(modes *unix.Termios) {
		modes.Lflag = modes.Lflag&^lineEditing | inner.Lflag&lineEditing
		modes.Iflag = modes.Iflag&^unix.ICRNL | inner.Iflag&unix.ICRNL
		modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 1, 0
	})
	return true
}

// hold changes the caller's modes, and remembers them the first time. It also
// undoes what the shell did to them while this process was stopped.
func (s *Session) hold(current *unix.Termios, change func(*unix.Termios)) {
	if s.saved == nil {
		s.saved = current
	}
	wanted := *s.saved
	change(&wanted)
	if wanted != *current {
		_ = unix.IoctlSetTermios(s.outer, setModes, &wanted)
	}
}

// release gives the caller's modes back. In the background they are the shell's by now.
func (s *Session) release() {
	if s.saved != nil && s.foreground() {
		_ = unix.IoctlSetTermios(s.outer, setModes, s.saved)
	}
	s.saved = nil
}

func makeRaw(modes *unix.Termios) {
	modes.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	modes.Oflag &^= unix.OPOST
	modes.Lflag &^= lineEditing | unix.ECHONL | unix.ISIG | unix.IEXTEN
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 1, 0
}
