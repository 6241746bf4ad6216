package findings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// What a Summary counts a finding as, by its tier.
const (
	Proven    = "execution-proven"
	Failed    = "proof-failed"
	Undecided = "undecided"
)

// Summary counts the answers of a batch.
type Summary struct {
	Total, Malformed int
	// Proofs counts the findings that came with a proof, and Ran those whose proof started.
	Proofs, Ran int
	// Ambiguous counts the proofs of Batch.PoCs that have a finding and were not attached to it.
	Ambiguous int
	// Tiers counts findings as Proven, Failed or Undecided, and Fixes by their verdict on the patch.
	Tiers, Fixes map[string]int
	// NoSandbox, BadPatch and NotRun are the first reason of each kind, fit to print, or empty.
	NoSandbox, BadPatch, NotRun string
}

// RefusesPatch reports whether a reason says that the patch could not be
// applied, although there was a sandbox to apply it in.
func RefusesPatch(reason string) bool {
	if cause, ok := strings.CutPrefix(reason, "the patch cannot be applied: "); ok {
		return !lacksSandbox(cause)
	}
	return strings.HasPrefix(reason, "the patch does not apply")
}

func lacksSandbox(reason string) bool {
	for _, prefix := range []string{"with the patch: ", "the patch cannot be applied: "} {
		reason = strings.TrimPrefix(reason, prefix)
	}
	return strings.HasPrefix(reason, "no sandbox")
}

func hasProof(finding Object) bool {
	return len(finding.Object(KeyPoC)) > 0 || len(finding.Object(KeyProperties).Object(KeyPoC)) > 0
}

func isMalformed(answer Object) bool {
	return string(answer.Object(KeyEvidence).Get("malformed")) == "true"
}

func (s *Summary) add(answer Object) {
	s.Total++
	tier := answer.Text(KeyTier)
	if tier != Proven && tier != Failed {
		tier = Undecided
	}
	s.Tiers[tier]++
	if answer.Get(KeyFixEvidence) != nil {
		s.Fixes[answer.Text(KeyFix)]++
	}
	if isMalformed(answer) {
		s.Malformed++
	}
	evidence := answer.Object(KeyEvidence)
	reason, fixReason := cell(evidence.Text("reason"), 400), cell(answer.Object(KeyFixEvidence).Text("reason"), 400)
	if hasProof(answer) {
		s.Proofs++
		if string(evidence.Get("ran")) == "true" {
			s.Ran++
		} else {
			s.NotRun = cmp.Or(s.NotRun, reason)
		}
	}
	for _, text := range []string{reason, fixReason} {
		if lacksSandbox(text) {
			s.NoSandbox = cmp.Or(s.NoSandbox, text)
		}
	}
	if RefusesPatch(fixReason) {
		s.BadPatch = cmp.Or(s.BadPatch, fixReason)
	}
}

func (s Summary) String() string {
	tally := func(counts map[string]int) string {
		var items []string
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			items = append(items, fmt.Sprintf("%d %s", counts[name], cell(name, 30)))
		}
		return strings.Join(items, ", ")
	}
	switch {
	case s.Total == 0:
		return "no findings"
	case len(s.Fixes) == 0:
		return tally(s.Tiers)
	}
	return tally(s.Tiers) + "; with the patch: " + tally(s.Fixes)
}
