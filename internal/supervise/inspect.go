//go:build linux && (amd64 || arm64)

package supervise

import (
	"os"
	"strconv"
	"strings"

	"github.com/confine/confine/internal/plan"
)

// checkProcess asks the kernel, not the helper, what state the held process is in.
func checkProcess(pid int, isolation plan.Isolation) *plan.Failure {
	const none = "0000000000000000"
	dir := "/proc/" + strconv.Itoa(pid)
	status, err := os.ReadFile(dir + "/status")
	if err != nil {
		return plan.Fail(plan.Setup, "inspect the command's process: %v", err)
	}
	lines := []string{"NoNewPrivs:\t1", "Seccomp:\t2", "CapInh:\t" + none, "CapPrm:\t" + none, "CapEff:\t" + none, "CapAmb:\t" + none}
	var namespaces []string
	if isolation.Namespaced() {
		lines, namespaces = append(lines, "CapBnd:\t"+none), []string{"mnt", "pid", "ipc"}
	}
	if isolation.OwnNetwork {
		namespaces = append(namespaces, "net")
	}
	for _, line := range lines {
		if !strings.Contains(string(status), "\n"+line+"\n") {
			return plan.Fail(plan.Canary, "the command's process does not show %q", line)
		}
	}
	for _, name := range namespaces {
		ours, _ := os.Readlink("/proc/thread-self/ns/" + name) // If unknown, theirs is unknown too.
		if theirs, err := os.Readlink(dir + "/ns/" + name); err != nil || theirs == ours {
			return plan.Fail(plan.Canary, "the command's process does not show a %s namespace of its own", name)
		}
	}
	return nil
}
