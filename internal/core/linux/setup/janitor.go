//go:build linux && (amd64 || arm64)

package setup

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/sys"
)

// Object is a System V object: the number of the call that controls its kind, and its id. The zero value is none.
type Object struct{ Control, ID int32 }

// RemoveObjects is the script of a process that receives a file of Objects, waits for
// the end of its helper, and then removes each that the file holds.
func RemoveObjects(s *forkvm.Script) {
	var next, found forkvm.Label
	s.Doing("remove the run's System V objects", "")
	s.Call(unix.SYS_SETSID)
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_NAME), s.Text("confine-janitor"))
	table, entry := s.ReceiveDescriptors(1)[0], s.Cell()
	s.Call(unix.SYS_READ, num(forkvm.ControlFD), forkvm.Address(entry), num(1)).AllowAny()
	size := num(len(sys.Bytes(Object{})))
	s.Mark(&next)
	s.JumpIfEqual(s.Call(unix.SYS_READ, table, forkvm.Address(entry), size).Result(), size, &found)
	s.Exit()
	s.Mark(&found)
	for _, control := range []uint64{unix.SYS_SHMCTL, unix.SYS_SEMCTL, unix.SYS_MSGCTL} {
		var this, other forkvm.Label
		s.JumpIfEqual(entry, num(control), &this)
		s.Jump(&other)
		s.Mark(&this)
		s.Call(control, entry+4, num(unix.IPC_RMID), num(unix.IPC_RMID)).AllowAny()
		s.Mark(&other)
	}
	s.Jump(&next)
}
