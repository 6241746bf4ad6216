//go:build linux && (amd64 || arm64)

package supervise

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// inspection asks the kernel, not the helper, what state the held process is in.
type inspection struct {
	// lines must be in its status.
	lines []string
	// namespaces holds the supervisor's own, of each kind that the process must not share.
	namespaces [][2]string
}

func newInspection(isolation plan.Isolation) inspection {
	const none = "0000000000000000"
	in := inspection{lines: []string{"NoNewPrivs:\t1", "Seccomp:\t2", "CapInh:\t" + none, "CapPrm:\t" + none, "CapEff:\t" + none, "CapAmb:\t" + none}}
	var kinds []string
	if isolation.Namespaced() {
		in.lines, kinds = append(in.lines, "CapBnd:\t"+none), []string{"mnt", "pid", "ipc"}
	}
	if isolation.OwnNetwork {
		kinds = append(kinds, "net")
	}
	for _, kind := range kinds {
		ours, _ := namespace(unix.AT_FDCWD, "/proc/thread-self/ns/"+kind) // check refuses an empty name.
		in.namespaces = append(in.namespaces, [2]string{kind, ours})
	}
	return in
}

// namespace returns the kernel's name for one, or nothing if it cannot be read.
func namespace(folder int, link string) (string, error) {
	var name [64]byte
	n, err := unix.Readlinkat(folder, link, name[:])
	return string(name[:max(n, 0)]), err
}

// check blames the sandbox only for what it sees. A process that cannot be read,
// as when it has just been killed, is a failure of set-up.
func (in inspection) check(pid int) *plan.Failure {
	folder, err := unix.Open("/proc/"+strconv.Itoa(pid), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return plan.Fail(plan.Setup, "inspect the command's process: %v", err)
	}
	defer unix.Close(folder)
	status, err := sys.ReadProc(folder, "status")
	if err != nil {
		return plan.Fail(plan.Setup, "inspect the command's process: %v", err)
	}
	for _, line := range in.lines {
		if !bytes.Contains(status, []byte("\n"+line+"\n")) {
			return plan.Fail(plan.Canary, "the command's process does not show %q", line)
		}
	}
	for _, ours := range in.namespaces {
		theirs, err := namespace(folder, "ns/"+ours[0])
		if err != nil {
			return plan.Fail(plan.Setup, "inspect the command's %s namespace: %v", ours[0], err)
		}
		if ours[1] == "" || theirs == ours[1] {
			return plan.Fail(plan.Canary, "the command's process does not show a %s namespace of its own", ours[0])
		}
	}
	return nil
}
