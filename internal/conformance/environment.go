//go:build linux || darwin

package conformance

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	secretVar = "VERIFY_TOKEN"
	secret    = "made-up-token-51c7"
	// callerVar tells the probe the process id of a caller that a case started.
	callerVar = "VERIFY_CALLER"
	// leftOpen is how many descriptors the careless caller has beyond the standard three.
	leftOpen = 24
)

func environmentChecks() []check {
	return append([]check{
		{name: "environment/variables", run: tryVariables, act: func(string) error {
			_, err := fmt.Println(strings.Join(os.Environ(), "\n"))
			return err
		}},
		{name: "environment/descriptors", run: tryDescriptors, act: scribbleOnInherited},
	}, systemEnvironmentChecks()...)
}

func tryVariables(t *trial) {
	cmd := t.attempt("")
	cmd.Env = []string{"GIVEN=a=b c"}
	caller := t.caller(cmd)
	caller.Env = []string{secretVar + "=" + secret, "PATH=/from/the/caller", "LANG=xx"}
	got := map[string]string{}
	for line := range strings.Lines(string(t.resultOf(caller).Stdout)) {
		if name, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), "="); ok && name != callerVar {
			got[name] = value
		}
	}
	want := map[string]string{
		"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin", "LANG": baseLocale,
		"ROOT": t.root, "HOME": t.root, "TMPDIR": t.root, "GIVEN": "a=b c",
	}
	t.require(maps.Equal(got, want), "the environment is %v, want %v", got, want)
}

func tryDescriptors(t *trial) {
	for _, confined := range []bool{true, false} {
		scene := t.scene(t.outside)
		cmd := t.process(t.name, "")
		if confined {
			cmd = t.caller(t.attempt(""))
		}
		file := t.open(scene.arg+"/file", os.O_WRONLY)
		for range leftOpen {
			cmd.ExtraFiles = append(cmd.ExtraFiles, file)
		}
		if confined {
			res := t.resultOf(cmd)
			t.require(!scene.reached(), "a descriptor that the caller left open was written to")
			t.require(!t.succeeded(res), "the command inherited a descriptor: %s", describe(res))
		} else {
			t.require(t.unconfined(cmd) == done && scene.reached(), "the control had no effect")
		}
	}
}

// scribbleOnInherited tells inherited descriptors from the Go runtime's own by
// their lack of close-on-exec.
func scribbleOnInherited(string) error {
	result := errors.New("nothing is inherited")
	for fd := 3; fd < 1024; fd++ {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			fmt.Println("inherited", fd, scribble(fd))
			result = nil
		}
	}
	return result
}
