//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
)

const (
	// maxObjects leaves the host most of its own quota.
	maxObjects = 1024
	// maxSemaphores bounds memory that is charged to the helper, and not to the run.
	maxSemaphores = 1 << 16
)

// objects are the System V objects that the run has made. The helper makes each
// without a key, so that no key of the run's finds one of the host's, or the reverse.
type objects struct {
	// table has the order of the janitor's, and a free place is nil.
	table   []*object
	janitor *janitor
}

type object struct {
	setup.Object
	key  int32
	size uint64
}

// ipcCall describes a System V call.
type ipcCall struct {
	// control is the call that removes an object of its kind.
	control int32
	// flags is the position of a get's flags, and command that of a control's command. Zero is none.
	flags, command int
}

func describeIPC(nr int64) ipcCall {
	switch nr {
	case unix.SYS_SHMGET:
		return ipcCall{control: unix.SYS_SHMCTL, flags: 2}
	case unix.SYS_SEMGET:
		return ipcCall{control: unix.SYS_SEMCTL, flags: 2}
	case unix.SYS_MSGGET:
		return ipcCall{control: unix.SYS_MSGCTL, flags: 1}
	case unix.SYS_SHMCTL, unix.SYS_MSGCTL:
		return ipcCall{control: int32(nr), command: 1}
	case unix.SYS_SEMCTL:
		return ipcCall{control: unix.SYS_SEMCTL, command: 2}
	case unix.SYS_SHMAT:
		return ipcCall{control: unix.SYS_SHMCTL}
	case unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP:
		return ipcCall{control: unix.SYS_SEMCTL}
	default:
		return ipcCall{control: unix.SYS_MSGCTL}
	}
}

// takesID is false for the commands that take an index into the host's table, or describe the whole of it.
func (c ipcCall) takesID(command int32) bool {
	const shmLock, shmUnlock, getPid, setAll = 11, 12, 11, 17
	switch {
	case command == unix.IPC_RMID, command == unix.IPC_SET, command == unix.IPC_STAT:
		return true
	case c.control == unix.SYS_SHMCTL:
		return command == shmLock || command == shmUnlock
	default:
		return c.control == unix.SYS_SEMCTL && getPid <= command && command <= setAll
	}
}

// vetObject lets a call through only if the id in its register is the run's. Any other does not exist.
func (b *Broker) vetObject(th *ptrace.Thread, rule *seccomp.Rule) ptrace.Decision {
	const ipcInfo = 3
	call, args := describeIPC(th.Call.Nr), &th.Call.Args
	if call.flags != 0 {
		return ptrace.Return(b.objects.get(th.Call.Nr, call, args))
	}
	named, command := setup.Object{Control: call.control, ID: int32(args[0])}, int32(args[call.command])
	at := slices.IndexFunc(b.objects.table, func(o *object) bool { return o != nil && o.Object == named })
	switch {
	case call.command != 0 && command == ipcInfo: // The host's limits.
		return ptrace.Proceed()
	case call.command != 0 && !call.takesID(command):
		b.reporter.Of(th.ID).Refused(th, rule)
		return ptrace.Answer(rule.Errno)
	case at >= 0 && call.command != 0 && command == unix.IPC_RMID:
		return ptrace.Answer(b.objects.remove(at))
	case at >= 0, call.control == unix.SYS_SHMCTL && isAttached(th, named):
		return ptrace.Proceed()
	default:
		return ptrace.Answer(unix.EINVAL)
	}
}

// isAttached reports whether the thread's process has a segment attached. Linux lets
// such a one be used after it has been removed, and gives its id to no other.
func isAttached(th *ptrace.Thread, segment setup.Object) bool {
	mappings, _ := sys.Mappings(int(th.ID)) // A process that is gone has none.
	return slices.ContainsFunc(mappings, func(m sys.Mapping) bool {
		return m.Path == "/SYSV00000000 (deleted)" && m.Inode == uint64(segment.ID)
	})
}

// get performs shmget, semget or msgget.
func (o *objects) get(nr int64, call ipcCall, args *sys.Args) (int64, error) {
	const ownerOnly, noReserve = 0o700, 0o10000
	wanted, flags := &object{key: int32(args[0])}, args[call.flags]
	if call.flags == 2 {
		wanted.size = args[1]
	}
	at := slices.IndexFunc(o.table, func(had *object) bool {
		return had != nil && had.Control == call.control && had.key == wanted.key && had.key != unix.IPC_PRIVATE
	})
	switch {
	case at >= 0 && flags&(unix.IPC_CREAT|unix.IPC_EXCL) == unix.IPC_CREAT|unix.IPC_EXCL:
		return 0, unix.EEXIST
	case at >= 0 && wanted.size > o.table[at].size:
		return 0, unix.EINVAL
	case at >= 0:
		return int64(o.table[at].ID), nil
	case wanted.key != unix.IPC_PRIVATE && flags&unix.IPC_CREAT == 0:
		return 0, unix.ENOENT
	case nr == unix.SYS_SEMGET && uint64(uint32(wanted.size))+o.semaphores() > maxSemaphores:
		return 0, unix.ENOSPC
	}
	at, err := o.freePlace()
	if err != nil {
		return 0, err
	}
	private := sys.Args{unix.IPC_PRIVATE, wanted.size}
	private[call.flags] = flags & (ownerOnly | noReserve)
	id, err := sys.Numbers(nr, private[0], private[1], private[2])
	if err != nil {
		return 0, err
	}
	wanted.Object, o.table[at] = setup.Object{Control: call.control, ID: int32(id)}, wanted
	if err := o.janitor.note(at, wanted.Object); err != nil {
		return 0, errors.Join(err, o.remove(at))
	}
	return id, nil
}

func (o *objects) semaphores() (count uint64) {
	for _, had := range o.table {
		if had != nil && had.Control == unix.SYS_SEMCTL {
			count += uint64(uint32(had.size))
		}
	}
	return count
}

func (o *objects) freePlace() (at int, err error) {
	if o.janitor == nil {
		o.janitor, err = startJanitor()
	}
	at = slices.Index(o.table, nil)
	switch {
	case err != nil, at >= 0:
		return at, err
	case len(o.table) == maxObjects:
		return 0, unix.ENOSPC
	}
	o.table = append(o.table, nil)
	return len(o.table) - 1, nil
}

// remove forgets an object first, as its id may then become another's.
func (o *objects) remove(at int) error {
	removed := o.table[at]
	o.table[at] = nil
	_ = o.janitor.note(at, setup.Object{}) // It fails only where the object could not be noted either.
	_, err := sys.Numbers(int64(removed.Control), uint64(removed.ID), unix.IPC_RMID, unix.IPC_RMID)
	return err
}

func (o *objects) release() {
	for at, left := range o.table {
		if left != nil {
			_ = o.remove(at) // Its maker may always remove it, unless the host already has.
		}
	}
	if o.janitor != nil {
		o.janitor.stop()
	}
	*o = objects{}
}
