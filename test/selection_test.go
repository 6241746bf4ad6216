//go:build linux

package test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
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
	ask := func(into any, args ...string) int { return decode(p.T, p.on(host.kind, args...), into) }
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
	if testenv.Full {
		args = append(args, "--verify")
	}
	if status := ask(&found, args...); (status == 0) != works || found.Backend != p.backend {
		p.Errorf("doctor chose %s and exited with %d: %s", found.Backend, status, found.Verification.Unavailable)
	}
	for _, outcome := range found.Verification.Cases {
		if outcome.Verdict == conformance.Failed {
			p.Errorf("%s: %s", outcome.Name, outcome.Detail)
		}
		if host.kind == container && outcome.Name == "network/unix-namesake" && outcome.Verdict != conformance.Skipped {
			p.Errorf("%s needs unshare, and its verdict is %v", outcome.Name, outcome.Verdict)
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

func TestWorkWhereProcessMemoryCallsAreRefused(t *testing.T) {
	t.Parallel()
	needs.Backend(t, confine.BackendLandlock)
	p := project{T: t, binary: testenv.Binary(t), dir: testenv.TempDir(t), backend: confine.BackendLandlock}
	testenv.AlsoAsUser(t)
	outside := p.write(testenv.TempDir(t)+"/file", "")
	semaphore := "sem." + strconv.FormatUint(rand.Uint64(), 36)  // The tracer writes a new name for it into the run's memory.
	t.Cleanup(func() { _ = os.Remove("/dev/shm/" + semaphore) }) // It is there only if the sandbox leaks.
	var res confine.Result
	decode(t, p.on(olderContainer, "run", "--json", "--", "sh", "-c", `touch own; chmod 700 own "$0"; echo >"/dev/shm/$1"`, outside, semaphore), &res)
	res.Denials = slices.DeleteFunc(res.Denials, func(d confine.Denial) bool { return d.Tolerated })
	if len(res.Denials) != 1 || res.Denials[0].Target != outside || res.ExitCode == nil || *res.ExitCode != 0 {
		t.Errorf("want one denial, of %s: %s", outside, show(res))
	}
	for name, changed := range map[string]bool{p.dir + "/own": true, outside: false} {
		if info, err := os.Stat(name); err != nil || (info.Mode() == 0o700) != changed {
			t.Errorf("%s: want a new mode %t, got %v, %v", name, changed, info, err)
		}
	}
	if out, err := p.on(olderContainer, "doctor").Output(); err != nil || !strings.Contains(string(out), "landlock: works") {
		t.Errorf("doctor: %v\n%s", err, out)
	}
}

func TestDoctorNoticesThatEverydayCallsFail(t *testing.T) {
	t.Parallel()
	needs.Backend(t, confine.BackendLandlock)
	p := project{T: t, binary: testenv.Binary(t), dir: testenv.TempDir(t)}
	for kind, says := range map[hostKind]string{containerWithoutOpenat2: "refuses openat2", containerWithoutTimes: "everyday calls"} {
		out, err := p.on(kind, "doctor").Output()
		if err == nil || strings.Contains(string(out), ": works") || !strings.Contains(string(out), says) {
			t.Errorf("%s: %v\n%s", kind, err, out)
		}
	}
}

func TestAnotherUsersProcessIsNoDenial(t *testing.T) {
	t.Parallel()
	needs.Backend(t, confine.BackendLandlock)
	if os.Geteuid() != 0 {
		testenv.Skip(t, "only root can start processes of two users")
	}
	p := project{T: t, binary: testenv.Binary(t), dir: testenv.UserDir(t), backend: confine.BackendLandlock, env: []string{"PATH=/usr/bin:/bin"}}
	cmd := p.confined("--json", "--", "cat", "/proc/"+strconv.Itoa(os.Getpid())+"/maps")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testenv.User, Gid: testenv.User}}
	var res confine.Result
	decode(t, cmd, &res)
	if res.Status != confine.StatusNonzero {
		t.Errorf("got %s", show(res))
	}
}

// on is confine on a kind of host.
func (p project) on(kind hostKind, args ...string) *exec.Cmd {
	self, err := os.Executable()
	p.must(err)
	return p.command(append([]string{self, restrictArg, string(kind), p.binary}, args...)...)
}
