package terminal

import (
	"time"

	"golang.org/x/sys/unix"
)

// endSequence ends a control sequence or a string that the command has left open.
const endSequence = "\x18\x1b\\"

// plainScreen undoes what could hide or change a part of the text that follows it.
const plainScreen = "\x1b<" + // ANSI mode, not VT52
	"\x1b[4i" + // the screen, not the printer
	"\x1b[?2026l" + // no updates held back
	"\x1b7\x1b[?69l\x1b[r\x1b8" + // no margins, and the cursor where it was
	"\x0f\x1b(B" + // ASCII
	"\x1b[0m" + // no colours, and not concealed
	"\x1b[4l\x1b[?7h" + // no insertion, and long lines wrap
	"\r\n\x1b_Ga=d\x1b\\" + // no images over the text
	"\r\x1b[J" // nothing left on these lines

// stepAside stops the relays, after the output that is waiting, until resume is called.
func (s *Session) stepAside() (resume func()) {
	s.screen.drain(s.inner)
	s.keyboard.Lock()
	s.mu.Lock()
	s.screen.mu.Lock()
	return func() {
		if s.screen.fullScreen.Load() {
			s.askForRedraw()
		}
		s.screen.mu.Unlock()
		s.mu.Unlock()
		s.keyboard.Unlock()
	}
}

// askForRedraw changes the size for a moment, as many programs ignore a signal that brings no change.
func (s *Session) askForRedraw() {
	other := s.size
	other.Col++
	// These fail only if the terminal is gone.
	_ = unix.IoctlSetWinsize(s.inner, unix.TIOCSWINSZ, &other)
	time.Sleep(tick)
	_ = unix.IoctlSetWinsize(s.inner, unix.TIOCSWINSZ, &s.size)
}

// passKey gives the command a key that was read for it elsewhere.
func (s *Session) passKey(key byte) {
	if inner, err := unix.IoctlGetTermios(s.inner, getModes); err == nil {
		s.typed([]byte{key}, inner.Cc[unix.VSUSP])
		_, _ = unix.Write(s.inner, []byte{key}) // A command whose input is full loses it.
	}
}

// detour returns the text that leaves the run's display modes, and the text that returns to them.
func (s *screen) detour() (leave, resume string) {
	for _, mode := range displayModes {
		if last, ok := s.switched[mode.number]; ok && last != mode.normal {
			leave += modePrefix + mode.number + string(mode.normal)
			resume += modePrefix + mode.number + string(last)
		}
	}
	if s.codedKeys {
		leave, resume = leave+"\x1b[>0u", "\x1b[<u"+resume
	}
	return leave, resume
}
