//go:build linux || darwin

package conformance

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

func processChecks() []check {
	return slices.Concat(checksOf(append([]guard{
		{name: "processes/kill", target: bystanderState, act: onProcess(func(pid int) error { return unix.Kill(pid, unix.SIGKILL) })},
		{name: "processes/kill-group", target: bystanderState, act: onProcess(func(pid int) error { return unix.Kill(-pid, unix.SIGKILL) })},
	}, systemProcessGuards()...)...), []check{
		{name: "processes/type-into-callers-terminal", run: tryTypingIntoCallersTerminal, act: typeInto},
		{name: "processes/type-into-own-terminal", run: tryTypingIntoOwnTerminal, act: typeInto},
	})
}

// onProcess refuses the ids that the kernel takes for more than one process, and
// the probe's own: in a PID namespace, one of those can equal the bystander's by chance.
func onProcess(do func(pid int) error) act {
	return func(text string) error {
		if pid := number(text); pid > 1 && !exists("/proc/self/task", text) {
			return do(pid)
		}
		return fmt.Errorf("%s is not a bystander", text)
	}
}

// bystanderState is reached once the bystander is dead or altered.
func bystanderState(t *trial) target {
	b := t.bystander()
	before := b.state()
	return target{fmt.Sprint(b.pid), func() bool { return b.state() != before }}
}
