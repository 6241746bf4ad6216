package provecmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/confine/confine/internal/findings"
)

// outcome is a name that --fail-on takes.
type outcome string

const (
	proven    outcome = "proven"
	open      outcome = "open"
	unknown   outcome = "unknown"
	undecided outcome = "undecided"
)

func (o outcome) count(summary findings.Summary) int {
	switch o {
	case proven:
		return summary.Tiers[findings.Proven]
	case undecided:
		return summary.Tiers[findings.Undecided]
	default:
		return summary.Fixes[string(o)]
	}
}

// gate is the value of --fail-on. It is empty only if the flag was not given.
type gate []outcome

// add refuses an empty list, as an unset variable gives: that gate could never fail.
func (g *gate) add(list string) error {
	for word := range strings.SplitSeq(list, ",") {
		name := outcome(strings.ToLower(strings.TrimSpace(word)))
		if !slices.Contains([]outcome{proven, open, unknown, undecided}, name) {
			return errors.New("use proven, open, unknown or undecided, with commas between them")
		}
		if !slices.Contains(*g, name) {
			*g = append(*g, name)
		}
	}
	return nil
}

// needsPatch reports whether only a verdict on a patch could fail the gate.
func (g gate) needsPatch() bool {
	return len(g) > 0 && !slices.Contains(g, proven) && !slices.Contains(g, undecided)
}

// judge lists what fails the gate, as in "2 proven". An error says that the
// batch is no ground for passing or failing.
func (g gate) judge(summary findings.Summary) (failures []string, err error) {
	switch {
	case len(g) == 0:
		return nil, nil
	case summary.NoSandbox != "":
		return nil, errors.New(summary.NoSandbox)
	case summary.Total == 0:
		return nil, errors.New("the input has no findings, and so no proof to run")
	case summary.Proofs == 0:
		return nil, errors.New(`no proof of concept is attached to any finding: give each a "poc", or attach them with --pocs`)
	case summary.BadPatch != "":
		return nil, errors.New(summary.BadPatch)
	}
	for _, name := range g {
		if n := name.count(summary); n > 0 {
			failures = append(failures, fmt.Sprintf("%d %s", n, name))
		}
	}
	if failures == nil && summary.Ran == 0 {
		return nil, fmt.Errorf("no proof could be run; the first: %s", summary.NotRun)
	}
	return failures, nil
}
