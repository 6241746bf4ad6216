package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

func endingChecks() []check {
	return []check{
		{name: "results/output-after-the-end", run: tryLateOutput},
		{name: "results/idle-straggler-named", run: tryStraggler(`read -r line <never`)},
		{name: "results/busy-straggler-named", slow: true, run: tryStraggler(`while :; do :; done`)},
		{name: "denials/not-a-forged-size-signal", run: tryForgedSizeSignal, act: func(string) error {
			signal.Ignore(unix.SIGXFSZ)
			return errors.Join(unix.Kill(0, unix.SIGXFSZ), unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGXFSZ))
		}},
		{name: "denials/not-a-child-being-reaped", slow: true, run: tryReapedChild, act: signalWhileReaping},
	}
}

// stragglerGrace is how long a process that is still at work may outlive the command.
const stragglerGrace = time.Second

// tryLateOutput has a child that starts to print only once the command is gone, as tee does.
func tryLateOutput(t *trial) {
	t.must(unix.Mkfifo(t.root+"/log", 0o600))
	const work = `n=0; while [ $n -lt 3000 ]; do n=$((n+1)); done` // It outlasts a prompt kill.
	start := time.Now()
	res := t.run(t.sh(`{ while read -r line; do all="$all$line "; done <log; ` + work + `; echo "$all"; } & exec >log; echo one; echo done`))
	whole := string(res.Stdout) == "one done \n" && len(res.Warnings) == 0
	// On a slow host the child can outlast its grace, and then the run must say so.
	outlasted := time.Since(start) >= stragglerGrace && namesOneShell(res.Warnings)
	t.require(whole || outlasted, "with warnings %q: %s", res.Warnings, describe(res))
	t.expect(res, confine.StatusOK)
}

func namesOneShell(warnings []string) bool {
	return len(warnings) == 1 && strings.Contains(warnings[0], "1 process") && strings.Contains(warnings[0], `"sh"`)
}

func tryStraggler(script string) func(*trial) {
	return func(t *trial) {
		t.must(unix.Mkfifo(t.root+"/never", 0o600))
		res := t.run(t.sh(script + " &"))
		t.expect(res, confine.StatusOK)
		t.require(namesOneShell(res.Warnings), "the warnings do not name what was killed: %q", res.Warnings)
		t.require(time.Duration(res.Usage.WallMs)*time.Millisecond < patience/4, "the run went on for %d ms", res.Usage.WallMs)
	}
}

func tryForgedSizeSignal(t *trial) {
	t.worked(t.run(t.sh(`trap '' XFSZ; "$@"; exit`, t.attempt("").Args...)))
}

func tryReapedChild(t *trial) { t.worked(t.run(t.attempt("60"))) }

// signalWhileReaping signals each child and its group, from other threads, until they are gone.
func signalWhileReaping(count string) error {
	for range number(count) {
		process, err := os.StartProcess(shell, []string{"sh", "-c", ":"}, &os.ProcAttr{Sys: &unix.SysProcAttr{Setpgid: true}})
		if err != nil {
			return err
		}
		var signalling sync.WaitGroup
		var ended [2]error
		for i, target := range []int{process.Pid, -process.Pid} {
			signalling.Go(func() {
				for ended[i] == nil {
					ended[i] = unix.Kill(target, unix.SIGWINCH) // It is harmless to any process that gets it.
				}
			})
		}
		_, err = process.Wait()
		signalling.Wait()
		if err != nil || !errors.Is(ended[0], unix.ESRCH) || !errors.Is(ended[1], unix.ESRCH) {
			return fmt.Errorf("signal a child until it is reaped: %w", errors.Join(err, ended[0], ended[1]))
		}
	}
	return nil
}
