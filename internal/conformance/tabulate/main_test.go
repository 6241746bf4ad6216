package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confine/confine/internal/conformance"
)

// ran makes a report of the landlock backend. Each case is "name verdict", and may have a detail as its third word.
func ran(kernel, handicap string, uid int, cases ...string) conformance.Report {
	report := conformance.Report{Backend: "landlock", System: kernel, Handicap: handicap, UID: uid}
	for _, c := range cases {
		words := append(strings.Fields(c), "")
		report.Cases = append(report.Cases, conformance.Outcome{Name: words[0], Verdict: conformance.Verdict(words[1]), Detail: words[2]})
	}
	return report
}

func wantRows(t *testing.T, reports []conformance.Report, rows ...string) {
	t.Helper()
	got := tables(reports)
	for _, want := range rows {
		if !strings.Contains(got, want) {
			t.Errorf("got\n%swant a row with\n%s", got, want)
		}
	}
}

func TestOnlyWhatHeldIsCalledVerified(t *testing.T) {
	wantRows(t, []conformance.Report{
		ran("Linux 6.1.0-59", "", 0, "writes/a held", "writes/b skipped", "network/a refused", "privilege/a held", "privilege/b gap",
			"lifetime/a gap", "lifetime/b declared treeKill", "policy/a refused"),
		ran("Linux 6.1.0-59-cloud-arm64", "", 1234, "network/a held"),
	},
		"| Linux 6.1 | root only | verified (1), skipped (1) | refused (1) | not run | verified (1), known gap (1) | not run | "+
			"declared unsupported (1: `treeKill`), known gap (1) | not run | not run | refused (1) |",
		"| Linux 6.1, arm64 | user only | not run | verified (1) |",
		"| `userspace` | macOS |  | not run |",
	)
}

func TestTheWeakerOutcomeOfTwoUsersCounts(t *testing.T) {
	wantRows(t, []conformance.Report{
		ran("7.3", "", 0, "writes/a held", "writes/b gap", "writes/c held"),
		ran("7.3", "", 1234, "writes/a skipped", "writes/b held"),
	}, "| 7.3 | root, user | verified (1), skipped (1), known gap (1) |")
}

func TestKernelsFoldOnlyIfEveryCaseAgrees(t *testing.T) {
	wantRows(t, []conformance.Report{
		ran("6.1", "", 0, "writes/a held", "writes/b refused /tmp/1"),
		ran("6.2", "", 0, "writes/a refused", "writes/b held"),
		ran("6.3", "", 1234, "writes/a held", "writes/b refused"),
		ran("7.3", "", 0, "writes/a held", "writes/b refused /tmp/2"),
	}, "| 6.1; 7.3 | root only |", "| 6.2 | root only |", "| 6.3 | user only |")
}

func TestVariantsShowEveryDifference(t *testing.T) {
	wantRows(t, []conformance.Report{
		ran("7.3", "", 0, "writes/a held", "limits/slow held"),
		ran("7.3", "a", 0, "writes/a held", "limits/slow held"),
		ran("7.3", "a", 1234, "writes/a held", "limits/slow held"),
		ran("7.3", "b", 0, "writes/a held"),
		ran("7.3", "c", 0, "writes/a refused"),
		ran("7.3", "d", 0, "writes/a skipped"),
		ran("7.3", "e", 0, "writes/a gap", "limits/slow declared maxCpu"),
		ran("7.3", "f", 0, "limits/slow held"),
		ran("6.1", "g", 0, "writes/a held"),
	},
		"| 7.3 | a; b (root only) | none | 0 to 1 |",
		"| c (root only) | writes: refused (1) | 1 |",
		"| d (root only) | writes: skipped (1) | 1 |",
		"| e (root only) | writes: known gap (1); limits: declared unsupported (1: `maxCpu`) | 0 |",
		"| f (root only) | writes: not run (1) | 0 |",
		"| 6.1 | g (root only) | writes: verified (1) | 0 |",
	)
}

func TestLoad(t *testing.T) {
	for text, good := range map[string]bool{
		`{"version":1,"system":"Linux","cases":[{"verdict":"held"}]}`:   true,
		`{"version":1,"system":"Linux","cases":[{"verdict":"failed"}]}`: false,
		`{"version":1,"system":"Linux","cases":[{"verdict":"other"}]}`:  false,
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
