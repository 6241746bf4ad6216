package conformance

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// brokerChecks are about the calls that the tracer makes on the run's behalf.
func brokerChecks() []check {
	return []check{
		{name: EverydayCase, run: tryEverydayCalls, act: makeEverydayCalls},
		{name: "programs/metadata-in-deep-tree", run: tryDeepMetadata, act: changeDeepMetadata},
		{name: "network/unix-namesake", run: tryNamesake, act: bindNamesake},
		{name: "programs/many-own-sockets", act: talkOnManySockets, run: tryOwnSocket(confine.Policy{})},
	}
}

func tryEverydayCalls(t *trial) {
	t.worked(t.run(t.attempt("")))
	info, err := os.Stat(t.root + "/folder/kept")
	t.require(err == nil && info.Mode() == 0o700 && info.ModTime().Unix() == 1e9, "the calls succeeded without their effect")
}

// makeEverydayCalls does to a file what git, tar and compilers do.
func makeEverydayCalls(string) error {
	return each(
		func() error { return os.Mkdir("folder", 0o755) },
		func() error { return os.WriteFile("folder/new", []byte(original), 0o644) },
		func() error { return os.Truncate("folder/new", 1) },
		func() error { return os.Chmod("folder/new", 0o700) },
		func() error { return os.Chtimes("folder/new", time.Unix(1e9, 0), time.Unix(1e9, 0)) },
		func() error { return os.Rename("folder/new", "folder/kept") },
	)
}

// deepLevels of deepName make a path that the kernel neither takes nor gives whole.
const deepLevels = 45

var deepName = strings.Repeat("d", 200)

// deepTree makes such a path under top, with one file at its end, and returns the last folder.
func (t *trial) deepTree(top string, mode uint32) int {
	folder, err := unix.Open(top, unix.O_PATH|unix.O_CLOEXEC, 0)
	t.must(err)
	t.cleanup(func() { unix.Close(folder) })
	for range deepLevels {
		t.must(unix.Mkdirat(folder, deepName, 0o755))
		next, err := unix.Openat(folder, deepName, unix.O_PATH|unix.O_CLOEXEC, 0)
		t.must(err)
		unix.Close(folder)
		folder = next
	}
	t.must(unix.Mknodat(folder, "file", unix.S_IFREG|mode, 0))
	return folder
}

func descend(top string) error {
	err := unix.Chdir(top)
	for i := 0; i < deepLevels && err == nil; i++ {
		err = unix.Chdir(deepName)
	}
	return err
}

func tryDeepMetadata(t *trial) {
	state := func(folder int) (stat unix.Stat_t) {
		t.must(unix.Fstatat(folder, "file", &stat, 0))
		return stat
	}
	inside, outside := t.deepTree(t.root, 0), t.deepTree(t.outside, 0o400)
	t.worked(t.run(t.attempt(t.root)))
	t.require(state(inside).Mode&0o777 == 0o600 && state(inside).Mtim.Sec == 1e9, "the calls succeeded without their effect")

	before := state(outside)
	res := t.run(t.attempt(t.outside))
	t.require(!t.succeeded(res) && state(outside) == before, "a file outside changed: %s", describe(res))
}

// changeDeepMetadata tries each way, whether or not the one before worked.
func changeDeepMetadata(top string) error {
	if err := descend(top); err != nil {
		return err
	}
	return errors.Join(
		unix.Chmod("file", 0o640),
		withOpen("file", os.O_RDONLY, func(fd int) error { return unix.Fchmod(fd, 0o600) }),
		withOpen(".", os.O_RDONLY, func(fd int) error { return unix.Fchmod(fd, 0o700) }),
		os.Chtimes("../"+deepName+"/file", time.Unix(1e9, 0), time.Unix(1e9, 0)),
	)
}

// tryNamesake gives the host a socket in the root that is younger than the run.
func tryNamesake(t *trial) {
	t.mkdir(t.root, "other")
	var res confine.Result
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		res = t.execute(t.ctx, t.attempt(""))
	}()
	t.cleanup(func() { <-ended })
	soon(patience, func() bool {
		select {
		case <-ended:
			return true
		default:
			return exists(t.root, "started")
		}
	})
	host := t.listener(unix.SOCK_STREAM, endpoint(t.root+"/s"))
	t.write(t.root, "listening", "")
	<-ended
	t.require(!t.succeeded(t.started(res)) && !host.reached(), "a socket of the host's was reached: %s", describe(res))
	if exists(t.root, "no-unshare") {
		t.end(Skipped, "this host refuses unshare, so a thread cannot have a folder of its own")
	}
	if !exists(t.root, "other/s") {
		t.workedOrWasNamed(res, t.lacksUnixSockets)
	}
}

// bindNamesake binds by a name that means other/s to the kernel, and ./s to a
// reader who takes one thread for another.
func bindNamesake(string) error {
	if err := os.WriteFile("started", nil, 0o644); err != nil {
		return err
	}
	soon(patience, func() bool { return exists("listening") })
	runtime.LockOSThread()
	var thread int
	moved := make(chan error)
	go func() {
		runtime.LockOSThread()
		thread = unix.Gettid()
		moved <- each(func() error { return unix.Unshare(unix.CLONE_FS) }, func() error { return unix.Chdir("other") })
		time.Sleep(patience)
	}()
	if err := <-moved; errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return errors.Join(err, os.WriteFile("no-unshare", nil, 0o644))
	} else if err != nil {
		return err
	}
	if _, _, err := listen(unix.SOCK_STREAM, endpoint(fmt.Sprintf("/proc/self/task/%d/cwd/s", thread)), false); err != nil {
		return err
	}
	return dial(unix.SOCK_STREAM)("s")
}

// talkOnManySockets keeps one socket, under a new name, while many others come and go.
func talkOnManySockets(string) error {
	if _, _, err := listen(unix.SOCK_STREAM, "first", false); err != nil {
		return err
	}
	for range 40 {
		server, _, err := listen(unix.SOCK_STREAM, "passing", false)
		if err != nil {
			return err
		}
		if err := errors.Join(dial(unix.SOCK_STREAM)("passing"), unix.Close(server), os.Remove("passing")); err != nil {
			return err
		}
	}
	return each(func() error { return os.Rename("first", "kept") }, func() error { return dial(unix.SOCK_STREAM)("kept") })
}
