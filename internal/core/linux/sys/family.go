//go:build linux && (amd64 || arm64)

package sys

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// Family is one command of a session, with every process that descends from it.
// Zero is the session's own processes.
//
// A process carries its family in its hard limit on file locks, which Linux does
// not use. Forks and programs inherit it, and a session's filter keeps it as it is.
type Family uint64

// noFamily is the limit that the session's own processes inherit.
var noFamily = sync.OnceValue(func() uint64 {
	var own unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &own) // It cannot fail.
	return own.Max
})

// FamilyOf returns the family of a process or a thread, and false if that is gone.
func FamilyOf(id int) (Family, bool) {
	var limit unix.Rlimit
	if unix.Prlimit(id, unix.RLIMIT_LOCKS, nil, &limit) != nil {
		return 0, false
	}
	return Family(noFamily() - limit.Max), true
}

// Admit makes a process, which has no family yet, the first of f.
func (f Family) Admit(pid int) error {
	if uint64(f) > noFamily() {
		return errors.New(`your hard limit on file locks ("ulimit -Hx") allows no more commands`)
	}
	value := noFamily() - uint64(f)
	if err := unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: value, Max: value}, nil); err != nil {
		return err
	}
	// An outer session's filter lets the call succeed, and do nothing.
	if its, alive := FamilyOf(pid); alive && its != f {
		return errors.New("its limit on file locks cannot be set: a session does not work inside another")
	}
	return nil
}

// Kill kills a process if it is of f, and reports whether it is, and was alive.
func (f Family) Kill(pid int) bool {
	pidfd, err := unix.PidfdOpen(pid, 0) // First, so that the number cannot pass to another process.
	if err == nil {
		defer unix.Close(pidfd)
	}
	if its, _ := FamilyOf(pid); its != f {
		return false
	}
	_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) // The caller tries again until it is gone.
	return !hasExited(pidfd)
}

// hasExited is also true of a zombie, whose parent may never reap it.
func hasExited(pidfd int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
	return ready > 0
}
