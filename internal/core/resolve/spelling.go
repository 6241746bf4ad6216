package resolve

import (
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// checkSpelling refuses a path that the disk finds under another spelling, in
// case or accents or through a firmlink. Rules are compared byte by byte, so a
// restriction would miss the grant that it lies in.
func checkSpelling(req *Request, spell func(string) string) *plan.Failure {
	f := newFinder()
	var matches []string // The start of a pattern is spelt as the caller gave it.
	for _, rule := range req.Rules {
		if HasWildcard(rule.Given) {
			matches = append(matches, rule.Path)
		}
	}
	for _, given := range slices.Concat([]string{req.Root}, matches, req.Write, req.Protect, req.Hide, req.PolicyFiles, req.Sockets) {
		at := f.find(given)
		for _, name := range append(at.links, at.Name) {
			if onDisk := spell(name); onDisk != name {
				return plan.Fail(plan.Invalid, "make a rule for %q: the disk spells it %q", name, onDisk).WithHint("use that spelling")
			}
		}
	}
	return nil
}
