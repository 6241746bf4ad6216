//go:build linux && (amd64 || arm64)

package setup

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
)

// A passed descriptor may want the number of one that has just been received, or
// of the control socket. So each waits above them all, until the program is run.
// Every other descriptor closes then.

func parkingPlace(passed []int, i int) num {
	const highestReceived = 32
	return num(max(slices.Max(passed), highestReceived) + 1 + i)
}

func park(s *forkvm.Script, received []forkvm.Cell, passed []int) {
	if len(passed) == 0 {
		closeOthers(s)
	}
	for i := range passed {
		s.Call(unix.SYS_DUP3, received[i], parkingPlace(passed, i), num(unix.O_CLOEXEC))
	}
}

// placeParked gives the parked descriptors their numbers. That of the control socket is
// taken by cover, after which no step may fail, and given back by uncover.
func placeParked(s *forkvm.Script, passed []int) (cover, uncover func()) {
	cover, uncover = func() {}, func() {}
	s.Doing("take the passed descriptors", "")
	for i, fd := range passed {
		if fd != forkvm.ControlFD {
			s.Call(unix.SYS_DUP3, parkingPlace(passed, i), num(fd), num(0))
			continue
		}
		control := parkingPlace(passed, len(passed))
		s.Call(unix.SYS_DUP3, num(fd), control, num(unix.O_CLOEXEC))
		cover = func() { s.Call(unix.SYS_DUP3, parkingPlace(passed, i), num(fd), num(0)) }
		uncover = func() { s.Call(unix.SYS_DUP3, control, num(fd), num(unix.O_CLOEXEC)) }
	}
	return cover, uncover
}
