//go:build unix

package service_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

const (
	someFindings = `{"id":"real","proofTier":"taint-proven","poc":{"lang":"sh","code":"./link 'touch PROVEN'"}}
{"id":"harmless","n": 1.50,"poc":{"lang":"sh","code":"./bin/app true"}}
{"id":"cheat <&>","proofTier":"pattern","poc":{"lang":"sh","code":"touch PROVEN"}}
{"id": broken
{"id":"bare"}
`
	someFix = "--- a/bin/app\n+++ b/bin/app\n@@ -1,2 +1,2 @@\n #!/bin/sh\n-eval \"$1\"\n+echo \"$1\"\n"
)

func TestSubmitPrintsWhatProveDoes(t *testing.T) {
	t.Parallel()
	prove := testenv.Binary(t)
	testenv.Tool(t, "git")
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		check(t, os.Chmod(m.write("app/bin/app", "#!/bin/sh\neval \"$1\"\n"), 0o755))
		check(t, os.Symlink("bin/app", m.path("app", "link")))
		m.write("app/large", strings.Repeat("x", 2<<20))
		s := m.serve("--backend", string(backend))
		m.worker("--backend", string(backend))
		common := []string{m.write("findings.jsonl", someFindings), "--target", "app", "--patch", m.write("fix.diff", someFix)}

		for _, format := range [][]string{nil, {"--json"}, {"--sarif"}} {
			args := append(format, common...)
			local := exec.Command(prove, append([]string{"prove", "--backend", string(backend)}, args...)...)
			local.Env, local.Dir = m.env(), m.dir
			want, _ := local.Output() // The exit code is compared below.
			remote := m.start(append([]string{"submit"}, args...)...)
			if code := remote.wait(); code != 1 || local.ProcessState.ExitCode() != 1 {
				t.Errorf("%v: submit exits %d and prove %d, with a malformed finding", format, code, local.ProcessState.ExitCode())
			}
			duration := regexp.MustCompile(`"durationMs":[0-9.]+`)
			if diff := cmp.Diff(duration.ReplaceAllString(string(want), ""), duration.ReplaceAllString(remote.stdout.String(), "")); diff != "" {
				t.Errorf("%v (-prove +submit):\n%s", format, diff)
			}
			for _, word := range []string{"execution-proven", "proof-failed", "closed"} {
				if !strings.Contains(remote.stdout.String(), word) {
					t.Errorf("%v: no %s in\n%s", format, word, &remote.stdout)
				}
			}
		}
		inputs := must(must(jetstream.New(m.dial(s))).Stream(t.Context(), "OBJ_CONFINED_INPUTS"))
		if size := inputs.CachedInfo().State.Bytes; size > 1<<20 {
			t.Errorf("%d bytes of targets stay", size)
		}
	})
}

func TestSubmitGatesAndRefusesABadPatchFirst(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "git")
	needs.AnyBackend(t)
	m := newMachine(t)
	m.write("app/bin/app", "#!/bin/sh\neval \"$1\"\n")
	m.serve()
	common := []string{
		"submit", m.write("scan.jsonl", `{"fingerprint":"f"}`), "--target", "app", "--fail-on", "proven",
		"--pocs", m.write("pocs.jsonl", `{"fingerprint":"f","poc":{"lang":"sh","code":"sh bin/app 'touch PROVEN'"}}`),
	}
	good := m.start(append(common, "--patch", m.write("fix.diff", someFix))...)
	if code := good.wait(); code != 3 || !strings.Contains(good.stdout.String(), "closed") {
		t.Errorf("a patch that applies: exit %d\n%s", code, &good.stdout)
	}
	stale := m.start(append(common, "--patch", m.write("stale.diff", strings.Replace(someFix, "eval", "exec", 1)))...)
	if code := stale.wait(); code != 125 || stale.stdout.String() != "" {
		t.Errorf("a stale patch: exit %d\n%s", code, &stale.stdout)
	}
}

func TestInterruptedSubmitWithdrawsItsJobs(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	s := m.serve("--jobs", "0")
	p := m.start("submit", m.write("findings.jsonl", someFindings))
	p.await("no worker is taking jobs")
	p.terminate()
	if code := p.wait(); code != 125 || !s.hasMetric(`confined_queue_jobs{state="queued"} 0`) {
		t.Errorf("exit %d, and %s", code, s.want(200, "GET /metrics", nil))
	}
}
