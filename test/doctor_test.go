//go:build linux

package test

import (
	"os"
	"strings"
	"testing"

	"github.com/confine/confine/internal/doctor"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	backend := string(needs.AnyBackend(t))
	binary := testenv.Binary(t)
	testenv.AlsoAsUser(t)
	for _, test := range []struct {
		line   string
		status int
		says   string
	}{
		{`"$0" doctor`, 0, "\nbackend: " + backend + "\n"},
		{`"$0" doctor`, 0, doctor.Unverified},
		{`"$0" doctor --json`, 0, `"backend":"` + backend + `"`},
		{`"$0" doctor --backend userspace`, 1, "only for macOS"},
		{`"$0" doctor --verify --backend userspace`, 1, "SKIPPED, NOT PASSED"},
		{`"$0" doctor --verify --backend disabled`, 1, "SKIPPED, NOT PASSED"},
		{`"$0" doctor --verify --backend none`, 125, `unknown backend "none"`},
		{`TMPDIR=missing "$0" doctor --verify`, 1, "point TMPDIR at"},
		{"TMPDIR=missing\u202e \"$0\" doctor --verify --json", 1, `missing\u202e`},
	} {
		cmd := project{T: t, dir: testenv.TempDir(t)}.command("sh", "-c", test.line, binary)
		out, _ := cmd.CombinedOutput() // The status is checked below.
		if cmd.ProcessState.ExitCode() != test.status || !strings.Contains(string(out), test.says) {
			t.Errorf("%s: want exit %d and %q, got exit %d:\n%s", test.line, test.status, test.says, cmd.ProcessState.ExitCode(), out)
		}
	}
}

func TestVerifyNeedsNothingOfItsSurroundingsAndLeavesNothing(t *testing.T) {
	testenv.Long(t, "it runs every conformance case")
	t.Parallel()
	backend := string(needs.AnyBackend(t))
	p := project{T: t, binary: testenv.Binary(t), dir: testenv.TempDir(t)}
	temporary := p.dir + "/a b,é"
	p.must(os.Mkdir(temporary, 0o700))
	p.env = []string{"TMPDIR=" + temporary, "PATH=/missing"}
	out := p.plain("/bin/sh", "-c", `umask 077; exec "$0" doctor --verify`, p.binary)
	p.want(out, "\nRAN     writes/create\n")
	p.want(out, "\n"+backend+": verified")
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("it left %v (%v)", left, err)
	}
}
