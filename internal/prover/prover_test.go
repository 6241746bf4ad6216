//go:build linux || darwin

package prover_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/prover"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/proof"
)

func finding(poc string) proof.Finding { return proof.Finding{JSON: []byte(`{"poc":` + poc + `}`)} }

func TestOnlyTheHostsFailuresAreSuspect(t *testing.T) {
	needs.AnyBackend(t)
	const plain = `{"lang":"sh","code":"true"}`
	for name, row := range map[string]struct {
		poc     string
		opts    proof.Options
		suspect bool
	}{
		"a verdict":                    {poc: plain},
		"a reason that quotes a fault": {poc: `{"lang":"no sandbox, set-up failed","code":"true"}`},
		"no sandbox":                   {plain, proof.Options{Command: confine.Command{Backend: confine.BackendDisabled}}, true},
		"no temporary folder":          {plain, proof.Options{TempDir: t.TempDir() + "/missing"}, true},
	} {
		got, suspect := prover.Prove(t.Context(), finding(row.poc), row.opts, engine.Options{})
		if suspect != row.suspect {
			t.Errorf("%s: suspect is %t for %s", name, suspect, got.JSON)
		}
	}
}

func TestScratchParentReachesTheProof(t *testing.T) {
	needs.Backend(t, confine.BackendLandlock)
	parent := testenv.TempDir(t)
	opts := proof.Options{Command: confine.Command{Backend: confine.BackendLandlock}}
	got, _ := prover.Prove(t.Context(), finding(`{"lang":"sh","code":"echo $TMPDIR >&2"}`), opts, engine.Options{ScratchParent: parent})
	if !strings.HasPrefix(got.Evidence.Stderr, parent+"/") {
		t.Errorf("want a scratch folder in %s, got %s", parent, got.JSON)
	}
}

func TestCheckAndDeclineAgree(t *testing.T) {
	for poc, reason := range map[string]string{
		`{"lang":"sh","code":"true"}`: "set-up failed: no room",
		`{"lang":"sh"}`:               "poc.code must be a string that holds the proof",
	} {
		err, got := prover.Check(finding(poc)), prover.Decline(finding(poc), errors.New("no room"))
		if got.Evidence.Malformed != (err != nil) || got.Tier != proof.TierUnproven || !strings.Contains(string(got.JSON), reason) {
			t.Errorf("%s: %v, %s", poc, err, got.JSON)
		}
	}
}
