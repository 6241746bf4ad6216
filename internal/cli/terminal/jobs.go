//go:build linux || darwin

package terminal

import (
	"bytes"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// confine suspends itself only when the user asked for that and the command
// has stopped. If a stop alone were enough, a command could suspend the
// process that holds its time limit while its children ran on.

// patience is how long after the suspend key a stop still counts as its effect.
const patience = 2 * time.Second

func (s *Session) control() {
	for {
		select {
		case <-s.done:
			return
		case <-s.stops:
			s.note(true, false)
		case sig := <-s.events:
			switch sig {
			case unix.SIGQUIT:
				s.forward(sig)
			case unix.SIGTSTP:
				s.forward(sig)
				s.note(false, true)
			}
		}
		s.adjust()
	}
}

// typed looks at keys on their way to the command. Any key but the suspend key
// resumes a command that stopped itself, which nothing else could reach.
func (s *Session) typed(keys []byte, suspendKey byte) {
	if s.role == owning && bytes.IndexByte(keys, suspendKey) >= 0 {
		s.note(false, true)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		s.stopped = false
		s.forward(unix.SIGCONT)
	}
}

// note records a stop or a request to suspend, and suspends once it has both.
func (s *Session) note(stopped, asked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = s.stopped || stopped
	if asked {
		s.asked = time.Now()
	}
	if !s.stopped || time.Since(s.asked) > patience {
		return
	}
	s.stopped, s.asked = false, time.Time{}
	s.screen.drain(s.inner)
	s.release()
	s.suspend()
	s.forward(unix.SIGCONT)
}

// suspend stops this process as the suspend key would, if a shell can resume it.
func (s *Session) suspend() {
	// A signal to oneself cannot fail.
	if s.role == owning {
		// The raw terminal signalled nobody, so the whole job is told. The
		// kernel drops this signal for a group that no shell controls.
		_ = unix.Kill(0, unix.SIGTSTP)
	} else if session, err := unix.Getsid(0); err == nil && session != unix.Getpgrp() {
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	}
	time.Sleep(tick) // Another thread may take the signal, a moment later.
}

func (s *Session) forward(sig os.Signal) {
	select {
	case s.signals <- sig:
	case <-s.done:
	}
}
