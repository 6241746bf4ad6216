package conformance

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// A mounting is one call of mount(2), in a namespace that ends with the case.
type mounting struct {
	Source, Target, FileSystem string
	Flags                      uintptr
}

func bindOf(source, target string) mounting {
	return mounting{Source: source, Target: target, Flags: unix.MS_BIND | unix.MS_REC}
}

type mountOrder struct {
	Mounts []mounting
	// Caller is the text of a callerOrder.
	Caller string
}

// mountingArg marks the target that is a mountOrder, and not one for the case's own act.
const mountingArg = "mount:"

// mountedCheck is a case whose probe also makes the mounts for its caller.
func mountedCheck(name string, run func(*trial), do act) check {
	return check{name: name, run: run, act: func(target string) error {
		if order, found := bytes.CutPrefix([]byte(target), []byte(mountingArg)); found {
			return mountAndCall(order)
		}
		return do(target)
	}}
}

// mountAndCall becomes the caller, without the capability that mounting took.
func mountAndCall(text []byte) error {
	var order mountOrder
	if err := json.Unmarshal(text, &order); err != nil {
		return err
	}
	for _, m := range order.Mounts {
		if err := unix.Mount(m.Source, m.Target, m.FileSystem, m.Flags, ""); err != nil {
			return &os.PathError{Op: "mount", Path: m.Target, Err: err}
		}
	}
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	return unix.Exec(os.Args[0], []string{os.Args[0], probeArg, string(roleCaller), order.Caller}, os.Environ())
}

// mountedCaller is a caller of cmd that sees mounts. Its home is t.mountedHome.
func (t *trial) mountedCaller(cmd confine.Command, mounts ...mounting) *exec.Cmd {
	plain := t.caller(cmd)
	private := mounting{Target: "/", Flags: unix.MS_REC | unix.MS_PRIVATE}
	order, err := json.Marshal(mountOrder{append([]mounting{private}, mounts...), plain.Args[len(plain.Args)-1]})
	t.must(err)
	caller := t.process(t.name, mountingArg+string(order))
	caller.Env = []string{"HOME=" + t.mountedHome()}
	how := caller.SysProcAttr
	how.Cloneflags = unix.CLONE_NEWNS
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		how.Cloneflags |= unix.CLONE_NEWUSER
		how.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		how.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		how.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	return caller
}

func (t *trial) mountedHome() string { return t.mkdir(t.outside, "home") }

// mountedResult runs a mounted caller to its end. The run may have been refused.
func (t *trial) mountedResult(caller *exec.Cmd) confine.Result {
	out, err := caller.Output()
	if caller.Process == nil {
		t.end(Skipped, "this host gives no mount namespace to set the scene in: %v", err)
	}
	if why, failed := bytes.CutPrefix(out, []byte(failedLabel)); failed {
		t.end(Skipped, "this host refuses the scene's mounts: %s", bytes.TrimSpace(why))
	}
	t.require(err == nil, "the caller crashed: %v", err)
	var res confine.Result
	err = json.NewDecoder(bytes.NewReader(out)).Decode(&res)
	t.require(err == nil, "the caller printed %q: %v", out, err)
	return res
}

// runMounted runs a command that must start.
func (t *trial) runMounted(cmd confine.Command, mounts ...mounting) confine.Result {
	return t.started(t.mountedResult(t.mountedCaller(cmd, mounts...)))
}

// runMountedOrRefused ends the case if a stricter backend refuses the run and names what.
func (t *trial) runMountedOrRefused(cmd confine.Command, what string, mounts ...mounting) confine.Result {
	res := t.mountedResult(t.mountedCaller(cmd, mounts...))
	if t.refusedByName(res, what) {
		panic(stop{})
	}
	return t.started(res)
}
