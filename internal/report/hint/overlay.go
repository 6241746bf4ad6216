package hint

// CopyOverlay stands as the hint for a rename that overlayfs refused. No flag allows that.
const CopyOverlay = "CONFINE_OVERLAY=copy"

// FolderRename is the reason that goes with [CopyOverlay].
const FolderRename Why = "overlayfs cannot rename a folder that was there before the run, " +
	"so move it with mv, or start a new overlay with " + CopyOverlay + " in confine's environment"
