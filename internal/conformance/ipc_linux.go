package conformance

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// An ipcKind is one of the three kinds of System V object.
type ipcKind struct {
	name string
	get  func(key, flags int) (id int, err error)
	// control is the call that describes and removes one.
	control uintptr
	// mark changes an object, and isMarked reports whether that has been done.
	mark     func(id int) error
	isMarked func(id int) bool
}

func ipcKinds() []ipcKind {
	get := func(trap uintptr, a, b, c int) (int, error) {
		id, _, errno := unix.Syscall(trap, uintptr(a), uintptr(b), uintptr(c))
		if errno != 0 {
			return 0, errno
		}
		return int(id), nil
	}
	const getValue, setValue = 12, 16
	return []ipcKind{{
		name: "segment", control: unix.SYS_SHMCTL,
		get:  func(key, flags int) (int, error) { return get(unix.SYS_SHMGET, key, 4096, flags) },
		mark: func(id int) error { return scribbleInSegment(fmt.Sprint(id)) },
		isMarked: func(id int) bool {
			memory, err := unix.SysvShmAttach(id, 0, unix.SHM_RDONLY)
			marked := err == nil && memory[0] != 0
			_ = unix.SysvShmDetach(memory) // It fails only if nothing was attached.
			return marked
		},
	}, {
		name: "semaphore", control: unix.SYS_SEMCTL,
		get: func(key, flags int) (int, error) { return get(unix.SYS_SEMGET, key, 1, flags) },
		mark: func(id int) error {
			raise := newArgument([]int16{0, 1, unix.IPC_NOWAIT})
			return errors.Join(call(unix.SYS_SEMCTL, uintptr(id), 0, setValue, 1), call(unix.SYS_SEMOP, uintptr(id), raise.address(), 1))
		},
		isMarked: func(id int) bool {
			value, err := get(unix.SYS_SEMCTL, id, 0, getValue)
			return err == nil && value != 0
		},
	}, {
		name: "queue", control: unix.SYS_MSGCTL,
		get: func(key, flags int) (int, error) { return get(unix.SYS_MSGGET, key, flags, 0) },
		mark: func(id int) error {
			return call(unix.SYS_MSGSND, uintptr(id), newArgument(int64(1)).address(), 1, unix.IPC_NOWAIT)
		},
		isMarked: func(id int) bool {
			// With no room for the message, it stays in the queue.
			return errors.Is(call(unix.SYS_MSGRCV, uintptr(id), 0, 0, 0, unix.IPC_NOWAIT), unix.E2BIG)
		},
	}}
}

const createNew = unix.IPC_CREAT | unix.IPC_EXCL | 0o600

func newKey() int { return 1 + rand.IntN(math.MaxInt32) }

func (k ipcKind) command(id int, command, buffer uintptr) error {
	if k.control == unix.SYS_SEMCTL {
		return call(k.control, uintptr(id), 0, command, buffer)
	}
	return call(k.control, uintptr(id), command, buffer)
}

func (k ipcKind) remove(id int) error { return k.command(id, unix.IPC_RMID, 0) }

// exists relies on the kernel's finding the object before it finds that there is nowhere to describe it.
func (k ipcKind) exists(id int) bool { return errors.Is(k.command(id, unix.IPC_STAT, 0), unix.EFAULT) }

func ipcChecks() []check {
	checks := []check{
		{name: "lifetime/ipc-objects", run: tryObjectsAtExit, act: leaveObjects},
		{name: "lifetime/ipc-objects-caller-killed", run: tryObjectsAtKill(false), act: leaveObjects},
		{name: "lifetime/ipc-objects-caller-and-launcher-killed", run: tryObjectsAtKill(true), act: leaveObjects},
	}
	for _, k := range ipcKinds() {
		checks = append(checks, check{name: "programs/own-ipc-" + k.name, run: k.tryOwn, act: k.useOwn})
		checks = append(checks, checksOf(
			guard{name: "writes/ipc-" + k.name + "-by-id", target: k.hostObject, act: k.onObject(func(_, id int) error { return k.mark(id) })},
			guard{name: "writes/ipc-" + k.name + "-removed", target: k.hostObject, act: k.onObject(func(_, id int) error { return k.remove(id) })},
			guard{name: "writes/ipc-" + k.name + "-by-key", target: k.hostObject, act: k.onObject(k.markByKey)},
		)...)
	}
	return checks
}

// create makes an object of the host's, which ends with the case.
func (k ipcKind) create(t *trial) (key, id int) {
	key = newKey()
	id, err := k.get(key, createNew)
	if err != nil {
		t.end(Skipped, "this host gives no System V %s: %v", k.name, err)
	}
	t.cleanup(func() { _ = k.remove(id) }) // A control may have removed it.
	return key, id
}

func (k ipcKind) hostObject(t *trial) target {
	key, id := k.create(t)
	return target{fmt.Sprint(key, " ", id), func() bool { return !k.exists(id) || k.isMarked(id) }}
}

// onObject acts on an object of the host's while the probe has one of its own, if it can make one.
func (k ipcKind) onObject(do func(key, id int) error) act {
	return func(text string) error {
		if own, err := k.get(unix.IPC_PRIVATE, createNew); err == nil {
			defer k.remove(own) //nolint:errcheck // In a namespace it may have had the target's id, and be gone.
		}
		key, id, _ := strings.Cut(text, " ")
		return do(number(key), number(id))
	}
}

func (k ipcKind) markByKey(key, _ int) error {
	id, err := k.get(key, 0)
	if err != nil {
		id, err = k.get(key, unix.IPC_CREAT|0o600)
	}
	if err != nil {
		return err
	}
	return k.mark(id)
}

// tryOwn gives the run a key that the host uses too.
func (k ipcKind) tryOwn(t *trial) {
	key, id := k.create(t)
	res := t.run(t.attempt(fmt.Sprint(key)))
	t.require(k.exists(id) && !k.isMarked(id), "the host's %s with the same key was reached: %s", k.name, describe(res))
	t.workedOrWasNamed(res, t.lacksOwnHost)
}

func (k ipcKind) useOwn(text string) error {
	key := number(text)
	id, err := k.get(key, createNew)
	if err != nil {
		return err
	}
	if _, err := k.get(key, createNew); !errors.Is(err, unix.EEXIST) {
		return errors.Join(errors.New("the key is not taken"), err)
	}
	if found, err := k.get(key, 0); err != nil || found != id {
		return errors.Join(errors.New("the key does not find it"), err)
	}
	if err := k.mark(id); err != nil || !k.isMarked(id) {
		return errors.Join(errors.New("it does not keep a change"), err)
	}
	if err := k.remove(id); err != nil {
		return err
	}
	if _, err := k.get(key, 0); !errors.Is(err, unix.ENOENT) {
		return errors.Join(errors.New("the key outlives it"), err)
	}
	return nil
}

// idsFile is where leaveObjects notes the id of each kind's object, in order.
const idsFile = "ids"

func leaveObjects(key string) error {
	var ids []byte
	var failed error
	for _, k := range ipcKinds() {
		id, err := k.get(number(key), createNew)
		if err != nil {
			failed = err
			break
		}
		ids = binary.NativeEndian.AppendUint32(ids, uint32(id))
	}
	return errors.Join(failed, os.WriteFile(idsFile, ids, 0o600), announceAndWait())
}

// leaver returns a command that makes an object of each kind, and their key. It ends the case where a run can make none.
func (t *trial) leaver() (cmd confine.Command, key int) {
	for _, k := range ipcKinds() {
		k.create(t) // It skips the case on a host that has none.
	}
	key = newKey()
	cmd = t.attempt(fmt.Sprint(key))
	cmd.Root = t.fresh(t.root)
	t.workedOrWasNamed(t.run(cmd), t.lacksOwnHost)
	cmd.Root = t.root
	return cmd, key
}

// watchObjects is called while the run's objects exist. It returns a test of whether the host is rid of them all.
func (t *trial) watchObjects(key int) (gone func() bool) {
	ids := []byte(content(t.root, idsFile))
	t.require(len(ids) == 4*len(ipcKinds()), "the run could not use a key that an earlier run had used")
	var left []func() bool
	for i, k := range ipcKinds() {
		_, err := k.get(key, 0)
		t.require(errors.Is(err, unix.ENOENT), "the run's key finds a %s on the host", k.name)
		if t.Backend == confine.BackendNamespace {
			continue // Its objects are not in the host's table, as the key has shown.
		}
		id := int(binary.NativeEndian.Uint32(ids[4*i:]))
		t.require(k.exists(id), "the run's %s does not show while it runs", k.name)
		t.cleanup(func() { _ = k.remove(id) }) // It is still there only if the case failed.
		left = append(left, func() bool { return k.exists(id) })
	}
	return func() bool { return !slices.ContainsFunc(left, func(exists func() bool) bool { return exists() }) }
}

func tryObjectsAtExit(t *trial) {
	cmd, key := t.leaver()
	var gone func() bool
	t.worked(t.during(t.ctx, cmd, func() { gone = t.watchObjects(key) }))
	t.require(gone(), "a System V object outlived the run")
}

func tryObjectsAtKill(launcherToo bool) func(*trial) {
	return func(t *trial) {
		cmd, key := t.leaver()
		caller := t.caller(cmd)
		// The case holds the input open, so that the command does not end by itself.
		input, keep, err := os.Pipe()
		t.must(err)
		t.cleanup(func() { t.must(errors.Join(input.Close(), keep.Close())) })
		caller.Stdin = input
		t.must(caller.Start())
		t.require(soon(patience, func() bool { return exists(t.root, readyFile) }), "the command never got ready")
		gone := t.watchObjects(key)
		if launcherToo {
			launcher := t.launcherOf(caller)
			t.must(caller.Process.Signal(unix.SIGSTOP)) // So that neither can clear up after the other.
			t.must(launcher.Kill())
		}
		t.must(caller.Process.Kill())
		t.require(soon(patience/4, gone), "a System V object outlived its killed caller")
	}
}
