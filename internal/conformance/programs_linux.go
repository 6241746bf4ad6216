package conformance

import (
	"math/rand/v2"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func systemProgramChecks() []check {
	return []check{
		{name: "programs/own-abstract-socket", act: talkToSelf, run: func(t *trial) {
			t.workedOrWasNamed(t.run(t.attempt(string(abstractName()))), t.lacksAbstractNames)
		}},
		{name: "programs/own-shared-memory", run: tryOwnSharedMemory, act: func(path string) error { return os.WriteFile(path, nil, 0o600) }},
		{name: "programs/root-is-not-walked", run: tryRootNotWalked},
	}
}

func (t *trial) landlockABI() int {
	abi, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION) // It is -1 without Landlock.
	if limit := t.Handicap.LandlockABI; limit != 0 {
		return min(int(abi), limit)
	}
	return int(abi)
}

func tryOwnSharedMemory(t *trial) {
	path := "/dev/shm/verify-" + strconv.FormatUint(rand.Uint64(), 36)
	res := t.run(t.attempt(path))
	t.require(os.Remove(path) != nil, "a file was left in the host's /dev/shm")
	t.workedOrWasNamed(res, t.mayBeStricter)
}

// tryRootNotWalked shows without a clock why the size of the root costs nothing.
func tryRootNotWalked(t *trial) {
	t.repository()
	t.write(t.root, "source/deep/file", original)
	watcher, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		t.end(Skipped, "this host gives no inotify: %v", err)
	}
	t.cleanup(func() { unix.Close(watcher) })
	_, err = unix.InotifyAddWatch(watcher, t.root+"/source", unix.IN_OPEN|unix.IN_ACCESS)
	t.must(err)
	t.ok(t.sh("exit 0"))
	t.require(!readable(watcher), "a folder in the root was opened for a run that never used it")
	t.ok(t.sh("echo source/*"))
	t.require(readable(watcher), "the control had no effect")
}
