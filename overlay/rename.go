package overlay

import (
	"path/filepath"
	"slices"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/report"
	"github.com/confine/confine/internal/report/hint"
)

// reviewRenames decides about the folders that overlayfs refused to rename. Each
// is tolerated during the run, as mv goes on to copy the folder and remove it.
// Where the folder is still in place, the command had no such way round.
func (s *store) reviewRenames(result *confine.Result, tolerate []string) {
	for i, denial := range result.Denials {
		if denial.Hint != hint.CopyOverlay {
			continue
		}
		flag, why := hint.ForRename(denial.Target)
		result.Denials[i].Hint, result.Denials[i].Why = flag, string(why)
		matches := func(glob string) bool { return report.Match(glob, denial.Target) }
		if slices.ContainsFunc(tolerate, matches) || !s.inPlace(denial.Target) {
			continue
		}
		result.Denials[i].Tolerated, result.Denied = false, true
		if result.Status == confine.StatusOK || result.Status == confine.StatusNonzero {
			result.Status = confine.StatusBlocked
		}
	}
}

// inPlace reports whether a folder of the root still shows through the layer.
func (s *store) inPlace(dir string) bool {
	name, err := filepath.Rel(string(s.Root), dir)
	return err == nil && !slices.ContainsFunc(s.Entries, func(e entry) bool { return e.name() == name && !e.Merged })
}
