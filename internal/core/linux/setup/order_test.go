//go:build linux && (amd64 || arm64)

package setup

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/plan"
)

func TestTheOrderOfTheSteps(t *testing.T) {
	var p plan.Plan
	p.Isolation = plan.Isolation{Privilege: plan.MapToSelf, OwnNetwork: true}
	p.Mounts = []plan.Mount{{Kind: plan.MountWritable, Source: "/root", Path: "/root"}}
	p.Landlock.Rules = []plan.PathRule{{Path: "/root", Access: plan.WriteAll}}
	p.Args = []string{"true"}
	var book forkvm.Book
	s := book.New()
	first := book.Next()
	Isolate(s, p.Isolation)
	Build(s, &p.Sandbox, false)
	InstallFilter(s, make([]unix.SockFilter, 1), nil)
	TryCanary(s, &p.Command, [3]bool{}, 0)
	Launch(s, &p)
	var got []string
	for i := first; i < book.Next(); i++ {
		got = append(got, book.Step(i).What)
	}
	want := []string{
		"tie the run to its helper",
		"leave the caller's session",
		"map the caller into a user namespace",
		"close the reaper to inspection",
		"make namespaces",
		"choose the first process id",
		"make a network namespace",
		"bring up the loopback",
		"open the run's resolver",
		"open the run's sink for datagrams",
		"empty the bounding set",

		"receive descriptors",
		"make a mount namespace",
		"take",
		"make every mount read-only",
		"mount a fresh /proc",
		"mount",
		"mount",
		"make read-only",
		"start the command's process",

		// The reaper's branch.
		"wait for the command",
		"look for processes that are left",
		"end the processes that are left",

		// The command's branch.
		"announce the command's process",
		"blank the standard streams",
		"drop capabilities",
		"forbid new privileges",
		"make a Landlock ruleset",
		"grant access to",
		"enforce the Landlock ruleset",
		"switch core files off",
		"close the other descriptors",
		"install the system call filter",
		"take the standard streams",
		"enter",
		"try the canary",
		"take the passed descriptors",
		"set resource limits",
		"unblock signals",
		"run",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the steps are:\n%s", strings.Join(got, "\n"))
	}
}
