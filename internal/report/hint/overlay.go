package hint

import "github.com/confine/confine/internal/core/plan"

// CopyOverlay is the remedy for a rename that overlayfs refused. No flag allows
// that, so it stands as the hint only until the run has ended.
const CopyOverlay = "CONFINE_OVERLAY=copy"

// ForRename returns the final hint for such a denial, and the reason.
func ForRename(target string) (string, Why) {
	return plan.Flag("--tolerate", globFor(target)), "overlayfs cannot rename a folder that was there before the run, " +
		"so move it with mv, or start a new overlay with " + CopyOverlay + " in confine's environment"
}
