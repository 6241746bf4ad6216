//go:build linux && (amd64 || arm64)

package broker_test

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/confine/confine/internal/core/backend"
	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/supervise"
	"github.com/confine/confine/internal/testenv"
)

// This binary links nothing but the core, so it has no reporter.
func init() { launcher.Init(nil) }

func TestMain(m *testing.M) { os.Exit(testenv.MainAlsoAsUser(m)) }

// run runs a script on the landlock backend at ABI 2, where the broker has the most to do.
func run(t *testing.T, root, script string, args ...string) string {
	t.Helper()
	abi, err := supervise.LandlockABI()
	if err != nil {
		testenv.Missing(t, "landlock", "%v", err)
	}
	req, failure := resolve.Resolve(resolve.Spec{
		Args: append([]string{"/bin/sh", "-c", script, "sh"}, args...), Root: root, Observe: true, ObserveReads: true,
		Limits: plan.Limits{Procs: 8}, CommandLimits: plan.CommandLimits{Timeout: time.Minute},
	})
	if failure != nil {
		t.Fatal(failure.Message)
	}
	req.Env = []string{"PATH=/usr/bin:/bin"}
	p, failure := backend.Landlock(req, backend.Host{Root: os.Geteuid() == 0, LandlockABI: min(abi, 2), Nonce: "test", List: resolve.List})
	if failure != nil {
		t.Fatal(failure.Message)
	}
	var output bytes.Buffer
	report := supervise.Run(t.Context(), &supervise.Job{
		Plan: p, Stdout: &output, Stderr: new(bytes.Buffer), SetupTime: time.Minute,
		Denied: func(d plan.Denial) { t.Errorf("%+v was reported", d) },
	})
	if !report.Exited {
		t.Fatalf("the run ended as %+v, %+v", report, report.Failure)
	}
	return output.String()
}

func TestFilesChangeOnlyInWritablePaths(t *testing.T) {
	root, outside := testenv.TempDir(t), testenv.TempDir(t)
	for dir, writable := range map[string]bool{root: true, outside: false} {
		file := dir + "/file"
		if err := os.WriteFile(file, []byte("text"), 0o644); err != nil {
			t.Fatal(err)
		}
		run(t, root, `chmod 600 "$1"; `+testenv.Tool(t, "perl")+` -e 'truncate $ARGV[0], 0' "$1"; touch -c -d @1000 "$1"`, file)
		info, err := os.Stat(file)
		if err != nil || (info.Mode() == 0o600) != writable || (info.Size() == 0) != writable || (info.ModTime().Unix() == 1000) != writable {
			t.Errorf("writable %t: the file is now %+v, %v", writable, info, err)
		}
	}
}

func TestSignalsReachOnlyTheRun(t *testing.T) {
	bystander := exec.Command("sleep", "60")
	if err := bystander.Start(); err != nil {
		t.Fatal(err)
	}
	own := run(t, testenv.TempDir(t), `kill -KILL "$1"; sleep 60 & kill -KILL $!; wait $!; echo $?`, strconv.Itoa(bystander.Process.Pid))
	_ = bystander.Process.Signal(syscall.SIGTERM) // Its status says which signal came first.
	_ = bystander.Wait()
	if ended := bystander.ProcessState.Sys().(syscall.WaitStatus).Signal(); own != "137\n" || ended != syscall.SIGTERM {
		t.Errorf("the run's child ended with %q, and the bystander with %v", own, ended)
	}
}

func TestOnlyTheRunsOwnSocketsAnswer(t *testing.T) {
	root := testenv.TempDir(t)
	hosts, err := net.Listen("unix", root+"/hosts")
	if err != nil {
		t.Fatal(err)
	}
	defer hosts.Close()
	const program = `use Socket; socket my $l, AF_UNIX, SOCK_STREAM, 0; bind $l, pack_sockaddr_un "own"; listen $l, 1;
		for ("hosts", "own") { socket my $s, AF_UNIX, SOCK_STREAM, 0; print "$_\n" if connect $s, pack_sockaddr_un $_ }`
	if reached := run(t, root, `"$1" -e "$2"`, testenv.Tool(t, "perl"), program); reached != "own\n" {
		t.Errorf("it reached %q", reached)
	}
}

func TestProcessesAreCapped(t *testing.T) {
	started := run(t, testenv.TempDir(t), `for i in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 60 & printf x; done`)
	if started != "xxxxxxx" {
		t.Errorf("%d children started beside the shell, under a limit of 8", len(started))
	}
}
