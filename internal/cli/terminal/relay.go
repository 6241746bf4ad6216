//go:build linux || darwin

package terminal

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// tick is how soon a change that sends no signal is noticed, such as the
// shell's fg of a job that is already running.
const tick = 100 * time.Millisecond

func (s *Session) relayOutput() {
	for !s.finished() {
		if !s.await(s.inner, time.Hour) {
			continue
		}
		if s.role == sharing {
			s.adjust() // Echo must be off before a password prompt shows.
		}
		if !s.screen.drain(s.inner) {
			return
		}
	}
}

// relayKeys reads only when a key is waiting and is the run's, so that it
// never takes what is typed for the shell or for a neighbour in a pipeline.
func (s *Session) relayKeys() {
	keys := make([]byte, 4096)
	for !s.finished() {
		if !s.adjust() {
			s.pause(tick)
			continue
		}
		if !s.await(s.outer, tick) {
			continue
		}
		s.keyboard.Lock()
		if !s.adjust() || !s.await(s.outer, 0) {
			s.keyboard.Unlock()
			continue
		}
		n, err := unix.Read(s.outer, keys)
		s.keyboard.Unlock()
		inner, modesErr := unix.IoctlGetTermios(s.inner, getModes)
		switch {
		case modesErr != nil:
			return
		case n > 0:
			s.typed(keys[:n], inner.Cc[unix.VSUSP])
			s.send(keys[:n])
		case err == nil && s.role == sharing:
			s.pause(tick) // Only an end-of-file mark that is read alone counts as one.
			s.send([]byte{inner.Cc[unix.VEOF]})
		default:
			s.pause(tick)
		}
	}
}

// send types keys into the run's terminal, and waits while its buffer is full.
func (s *Session) send(keys []byte) {
	for len(keys) > 0 && !s.finished() {
		n, err := unix.Write(s.inner, keys)
		switch {
		case err == nil:
			keys = keys[n:]
		case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR):
			s.pause(time.Millisecond)
		default:
			return
		}
	}
}

// await reports whether fd became readable before the time or the session
// ended. It uses select, because poll does not work on terminals on macOS.
func (s *Session) await(fd int, limit time.Duration) bool {
	var readable unix.FdSet
	readable.Set(fd)
	readable.Set(s.doneFD)
	timeout := unix.NsecToTimeval(limit.Nanoseconds())
	_, err := unix.Select(max(fd, s.doneFD)+1, &readable, nil, nil, &timeout)
	return err == nil && readable.IsSet(fd) && !readable.IsSet(s.doneFD)
}

func (s *Session) pause(limit time.Duration) {
	select {
	case <-s.done:
	case <-time.After(limit):
	}
}

func (s *Session) finished() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}
