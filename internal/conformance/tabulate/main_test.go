package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confine/confine/internal/conformance"
)

func TestOnlyWhatRanIsCalledVerified(t *testing.T) {
	report := conformance.Report{Backend: "landlock", System: "Linux 6.1.0-59", Cases: []conformance.Outcome{
		{Name: "writes/a", Verdict: conformance.Held},
		{Name: "writes/b", Verdict: conformance.Skipped},
		{Name: "network/a", Verdict: conformance.Skipped},
		{Name: "privilege/a", Verdict: conformance.Held},
		{Name: "privilege/b", Verdict: conformance.Gap},
		{Name: "lifetime/a", Verdict: conformance.Held},
		{Name: "lifetime/b", Verdict: conformance.Declared, Detail: "treeKill"},
	}}
	arm := conformance.Report{Backend: "landlock", System: "Linux 6.1.0-59-cloud-arm64", UID: 1234, Cases: []conformance.Outcome{
		{Name: "network/a", Verdict: conformance.Held},
	}}
	got := table([]conformance.Report{report, arm})
	for _, want := range []string{
		"| `landlock` | Linux 6.1 |  | root | verified (1) | not run | not run | verified (1), known gap (1) | not run | declared unsupported: `treeKill` |",
		"| `landlock` | Linux 6.1, arm64 |  | user | not run | verified (1) |",
		"| `userspace` | macOS |  |  | not run |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got\n%swant a row that starts\n%s", got, want)
		}
	}
}

func TestFoldingClaimsNoHostThatDidNotRun(t *testing.T) {
	ran := func(kernel, handicap string, verdict conformance.Verdict) conformance.Report {
		return conformance.Report{Backend: "landlock", System: kernel, Handicap: handicap, Cases: []conformance.Outcome{{Name: "writes/a", Verdict: verdict}}}
	}
	got := table([]conformance.Report{
		ran("6.1", "", conformance.Held), ran("7.3", "", conformance.Held), ran("6.1", "d", conformance.Held),
		ran("7.3", "a", conformance.Held), ran("7.3", "b", conformance.Skipped), ran("7.3", "c", conformance.Held),
	})
	for _, want := range []string{"| 6.1; 7.3 |  | root | verified", "| 6.1 | d |", "| 7.3 | a; c | root | verified", "| 7.3 | b | root | not run"} {
		if !strings.Contains(got, want) {
			t.Errorf("got\n%swant %s", got, want)
		}
	}
}

func TestLoad(t *testing.T) {
	for text, good := range map[string]bool{
		`{"version":1,"system":"Linux","cases":[{"verdict":"held"}]}`:   true,
		`{"version":1,"system":"Linux","cases":[{"verdict":"failed"}]}`: false,
		`{"version":2,"system":"Linux"}`:                                false,
	} {
		path := filepath.Join(t.TempDir(), "report.json")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := load([]string{path}); (err == nil) != good {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
