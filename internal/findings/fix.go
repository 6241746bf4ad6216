package findings

import "slices"

// WithoutVerdict removes an earlier run's verdict on a patch. A "fix" that is
// the finding's own becomes "originalFix" if a new verdict is to take its
// place, or if it could be mistaken for one.
func WithoutVerdict(finding Object, replaced bool) Object {
	looksJudged := slices.Contains([]string{"closed", "open", "unknown"}, finding.Text(KeyFix))
	switch own := finding.Get(KeyFix); {
	case looksJudged && finding.Get(KeyFixEvidence) != nil:
		finding = finding.With(KeyFix, nil)
	case own != nil && (looksJudged || replaced):
		finding = finding.With(KeyFix, nil).With(KeyOriginalFix, own)
	}
	return finding.With(KeyFixEvidence, nil)
}
