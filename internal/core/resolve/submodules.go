package resolve

import (
	"slices"

	"github.com/confine/confine/internal/core/gitconfig"
	"github.com/confine/confine/internal/core/plan"
)

// gitsOwn are the folders of a repository that hold no submodule.
var gitsOwn = []string{"objects", "refs", "reftable", "logs", "hooks", "info", "branches", "worktrees", "lfs", "rr-cache"}

// coverSubmodules protects the repositories at and beneath folder, spending one of budget on each
// folder. A submodule's name may have slashes in it, and a run can make any part look like a repository.
func (r *resolver) coverSubmodules(folder string, budget *int) {
	const maxEntries = 256
	if r.node(folder).kind != plan.Folder || !r.exposed(folder) || r.gitFiles[folder] {
		return
	}
	r.gitFiles[folder] = true
	if *budget--; *budget < 0 {
		r.Unsupported = append(r.Unsupported, plan.ProtectGit)
		return
	}
	isRepository := r.isGitFolder(folder)
	if isRepository {
		r.protectRepository(folder)
		r.protectCheckoutOf(folder)
	}
	entries, whole := List(folder, maxEntries)
	if !whole {
		r.Unsupported = append(r.Unsupported, plan.ProtectGit)
	}
	for _, entry := range entries {
		if entry.Type == plan.Folder && (!isRepository || !slices.Contains(gitsOwn, entry.Name)) {
			r.coverSubmodules(folder+"/"+entry.Name, budget)
		}
	}
}

// protectCheckoutOf keeps a submodule's working folder tied to the hooks and config that are protected.
func (r *resolver) protectCheckoutOf(gitDir string) {
	worktree := gitconfig.Worktree(r.head(gitDir + "/config"))
	if dotGit := gitDir + "/" + worktree + "/.git"; worktree != "" && r.find(dotGit).Type == plan.File {
		r.protectGit(dotGit, "it names git's folder")
	}
}
