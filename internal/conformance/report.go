// Package conformance checks, by trying, that a backend keeps confine's
// promises on this host. "go test" and "confine doctor --verify" run the same
// cases, which need only the running binary and /bin/sh.
//
// A case aims only at files, sockets and processes that it made, so it is
// harmless when a guard fails. It is decided by its side effect, and has a
// control that must succeed, so a broken attempt cannot pass for a refused one.
package conformance

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
)

// ReportVersion is the version of a Report's JSON.
const ReportVersion = 1

// Setup says what to verify.
type Setup struct {
	Backend  confine.Backend
	Handicap plan.Handicap
	// InSession runs each command in a session, which is opened for it and then closed.
	InSession bool `json:"-"`
	// Quick leaves out the cases that take much time or memory.
	Quick bool
	// Only, if set, chooses cases by name.
	Only func(name string) bool `json:"-"`
	// Progress, if set, gets each outcome in the order of the report.
	Progress func(Outcome) `json:"-"`
}

// Report is the outcome of every case on one backend.
type Report struct {
	Version int             `json:"version"`
	Backend confine.Backend `json:"backend"`
	// System is the name and release of the kernel.
	System string `json:"system"`
	UID    int    `json:"uid"`
	// Handicap says how the host was made to look less able, if it was.
	Handicap string `json:"handicap,omitempty"`
	// Unavailable says why no case could run, and is empty if they could.
	Unavailable string    `json:"unavailable"`
	Cases       []Outcome `json:"cases"`
}

func (s Setup) newReport(system string) Report {
	var handicaps []string
	if abi := s.Handicap.LandlockABI; abi != 0 {
		handicaps = append(handicaps, fmt.Sprint("Landlock ABI ", abi))
	}
	if s.InSession {
		handicaps = append(handicaps, "in a session")
	}
	if s.Handicap.NoTracing {
		handicaps = append(handicaps, "no ptrace")
	}
	if s.Handicap.NoListener {
		handicaps = append(handicaps, "no seccomp listener")
	}
	if s.Handicap.NoBorrowing {
		handicaps = append(handicaps, "no pidfd_getfd")
	}
	if s.Handicap.Privilege != "" {
		handicaps = append(handicaps, string(s.Handicap.Privilege))
	}
	return Report{
		Version: ReportVersion, Backend: s.Backend, System: system, UID: os.Geteuid(),
		Handicap: strings.Join(handicaps, ", "), Cases: []Outcome{},
	}
}

// Outcome is what came of one case.
type Outcome struct {
	// Name is the case's topic, a slash, and what it tries.
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
}

// Verdict is the kind of an Outcome.
type Verdict string

// The verdicts.
const (
	Held     Verdict = "held"
	Refused  Verdict = "refused"  // the backend is stricter, and said so by name
	Declared Verdict = "declared" // the run named the feature as unsupported
	Gap      Verdict = "gap"      // the attempt got through, as the manual says that it does
	Skipped  Verdict = "skipped"  // the control does not work on this host
	Failed   Verdict = "failed"
)

// Topic is a guarantee, or another group of cases.
type Topic string

// Guarantees returns the topics that every backend must enforce.
func Guarantees() []Topic {
	return []Topic{"writes", "network", "environment", "privilege", "processes", "lifetime"}
}

// Topic returns the group that the case belongs to.
func (o Outcome) Topic() Topic {
	topic, _, _ := strings.Cut(o.Name, "/")
	return Topic(topic)
}

// Count returns the number of cases with a verdict.
func (r Report) Count(verdict Verdict) int {
	count := 0
	for _, outcome := range r.Cases {
		if outcome.Verdict == verdict {
			count++
		}
	}
	return count
}

// Tally says how many cases had each verdict.
func (r Report) Tally() string {
	return fmt.Sprintf("%d held, %d refused by name, %d declared unsupported, %d in a known gap, %d skipped, %d failed",
		r.Count(Held), r.Count(Refused), r.Count(Declared), r.Count(Gap), r.Count(Skipped), r.Count(Failed))
}

// Untried returns the guarantees of which no case ran.
func (r Report) Untried() []Topic {
	return slices.DeleteFunc(Guarantees(), func(topic Topic) bool {
		return slices.ContainsFunc(r.Cases, func(o Outcome) bool { return o.Topic() == topic && o.Verdict != Skipped && o.Verdict != Gap })
	})
}

// Passed reports whether every guarantee was tried and no case failed.
func (r Report) Passed() bool {
	return r.Unavailable == "" && r.Count(Failed) == 0 && len(r.Untried()) == 0
}
