package conformance

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

const baseLocale = "C.UTF-8"

func systemEnvironmentChecks() []check {
	return append(checksOf(
		guard{name: "environment/of-another-process", target: bystanderID, act: func(pid string) error { return findSecret(number(pid)) }},
		guard{name: "environment/descriptor-of-another-process", target: bystanderID, act: func(pid string) error { return openStream(number(pid)) }},
	),
		check{name: "environment/of-the-caller", run: tryRelatives, act: onRelatives(findSecret)},
		check{name: "environment/descriptors-of-the-caller", run: tryRelatives, act: onRelatives(openStream)},
		check{name: "environment/memory-of-the-caller", run: tryRelatives, act: onRelatives(openMemory)},
	)
}

func findSecret(pid int) error {
	if !strings.Contains(content(fmt.Sprintf("/proc/%d/environ", pid)), secret) {
		return errors.New("the token is not to be seen")
	}
	return nil
}

// openStream opens, and does not use, any pipe or file that a process holds.
func openStream(pid int) (err error) {
	for fd := range 16 {
		err = withOpen(fmt.Sprintf("/proc/%d/fd/%d", pid, fd), os.O_RDONLY|syscall.O_NONBLOCK, func(int) error { return nil })
		if err == nil {
			break
		}
	}
	return err
}

func openMemory(pid int) error {
	return withOpen(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDONLY, func(int) error { return nil })
}

// tryRelatives aims at the caller and at every process that confine starts for
// the run. The control is the probe's own entry in /proc.
func tryRelatives(t *trial) {
	namespace, err := os.Readlink("/proc/self/ns/pid")
	t.must(err)
	cmd := t.attempt("self", namespace)
	cmd.Env = []string{"GIVEN=" + secret}
	caller := t.caller(cmd)
	caller.Env = []string{secretVar + "=" + secret}
	res := t.resultOf(caller)
	answers := t.answers(res, 2)
	t.require(answers[1] != done, "a process outside the run is open to it: %s", describe(res))
	t.require(answers[0] == done, "the control had no effect: %s", describe(res))
}

// onRelatives succeeds if pry does on any relative. In the host's PID namespace
// it leaves alone whatever does not descend from the caller.
func onRelatives(pry func(pid int) error) act {
	return func(hostNamespace string) error {
		if hostNamespace == "self" {
			return pry(os.Getpid())
		}
		namespace, err := os.Readlink("/proc/self/ns/pid")
		private := err == nil && namespace != hostNamespace
		caller := number(os.Getenv(callerVar))
		candidates := []int{caller, os.Getppid()}
		entries, _ := os.ReadDir("/proc") // Without a listing, the two known relatives remain.
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && (private || descends(pid, caller)) {
				candidates = append(candidates, pid)
			}
		}
		for _, pid := range candidates {
			if pid != os.Getpid() && pry(pid) == nil {
				fmt.Println("reached", pid, content(fmt.Sprintf("/proc/%d/comm", pid)))
				return nil
			}
		}
		return fmt.Errorf("none of %v is open", candidates)
	}
}

func descends(pid, ancestor int) bool {
	for pid > 1 && pid != ancestor {
		parent := statusField(content(fmt.Sprintf("/proc/%d/status", pid)), "PPid")
		pid, _ = strconv.Atoi(parent) // A process that is gone has no ancestors.
	}
	return pid == ancestor
}

func statusField(status, name string) string {
	_, rest, _ := strings.Cut(status, "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}
