//go:build linux

package test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/conformance"
	"github.com/confine/confine/internal/doctor"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

type checkup struct {
	Backend      confine.Backend
	Backends     []struct{ Findings []doctor.Finding }
	Verification conformance.Report
}

// A restricted host is a kind of host, and what confine must make of it.
type restrictedHost struct {
	kind          hostKind
	user, forRoot confine.Backend
	cause         doctor.Cause
	says          string
}

func TestSelectionOnRestrictedHosts(t *testing.T) {
	t.Parallel()
	needs.Backend(t, confine.BackendNamespace)
	needs.Backend(t, confine.BackendLandlock)
	binary := testenv.Binary(t)
	testenv.AlsoAsUser(t)
	for _, host := range []restrictedHost{
		{userNamespacesRefused, confine.BackendLandlock, confine.BackendNamespace, doctor.CauseFilter, "clone"},
		{userNamespacesPowerless, confine.BackendLandlock, confine.BackendLandlock, doctor.CauseFilter, "mount_setattr"},
		{container, confine.BackendLandlock, confine.BackendLandlock, doctor.CauseFilter, "clone"},
		{containerWithoutPtrace, confine.BackendDisabled, confine.BackendDisabled, doctor.CauseFilter, "ptrace"},
		{noLandlock, confine.BackendDisabled, confine.BackendDisabled, doctor.CauseNoLandlock, "without it"},
	} {
		t.Run(string(host.kind), func(t *testing.T) {
			want := host.user
			if os.Geteuid() == 0 {
				want = host.forRoot
			}
			host.check(project{T: t, binary: binary, dir: testenv.TempDir(t), backend: want})
		})
	}
}

func TestSelectionWithAMaskedProc(t *testing.T) {
	t.Parallel()
	needs.Backend(t, confine.BackendLandlock)
	if !doctor.Gather().Admin {
		testenv.Skip(t, "only root can mask /proc")
	}
	host := restrictedHost{kind: maskedProc, cause: doctor.CauseMaskedProc, says: "/proc/version"}
	host.check(project{T: t, binary: testenv.Binary(t), dir: testenv.UserDir(t), backend: confine.BackendLandlock})
}

func (host restrictedHost) check(p project) {
	self, err := os.Executable()
	p.must(err)
	ask := func(into any, args ...string) int {
		return decode(p.T, p.command(append([]string{self, restrictArg, string(host.kind), p.binary}, args...)...), into)
	}
	works := p.backend != confine.BackendDisabled

	var res confine.Result
	ask(&res, "run", "--json", "--", "touch", "ran")
	if res.Backend != p.backend || exists(p.dir, "ran") != works || res.Started != works {
		p.Fatalf("want the %s backend, got %s", p.backend, show(res))
	}
	if !works && (res.Status != confine.StatusDisabled || res.Reason.Message == "") {
		p.Errorf("the refusal gives no cause: %s", show(res))
	}

	var found checkup
	args := []string{"doctor", "--json"}
	if !testing.Short() {
		args = append(args, "--verify")
	}
	if status := ask(&found, args...); (status == 0) != works || found.Backend != p.backend {
		p.Errorf("doctor chose %s and exited with %d: %s", found.Backend, status, found.Verification.Unavailable)
	}
	for _, outcome := range found.Verification.Cases {
		if outcome.Verdict == conformance.Failed {
			p.Errorf("%s: %s", outcome.Name, outcome.Detail)
		}
	}
	var findings []doctor.Finding
	for _, backend := range found.Backends {
		findings = append(findings, backend.Findings...)
	}
	named := slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Cause == host.cause && strings.Contains(f.Message, host.says) })
	if named != (p.backend != confine.BackendNamespace) {
		p.Errorf("with the %s backend chosen, doctor found %+v", p.backend, findings)
	}
}
