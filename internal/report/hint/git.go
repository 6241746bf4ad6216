package hint

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// wholeRepository is why git's folder is not offered where its hooks and config would be open too.
const wholeRepository Why = "it would open git's hooks and config too, so run this git command outside"

// repositoryOf returns git's folder if name is one, or is a linked worktree's part of one.
func repositoryOf(name string) (folder string, ok bool) {
	if path.Base(path.Dir(name)) == "worktrees" && exists(name+"/commondir") {
		name = path.Dir(path.Dir(name))
	}
	return name, exists(name+"/HEAD") && exists(name+"/objects")
}

// ForRun is a List that knows what the run's backend can protect.
type ForRun struct {
	List
	// ProtectsGit says that hooks and config stay read-only in a folder that is granted.
	ProtectsGit bool
}

// Review also offers git's folder, where that is safe. A worktree's part of it is too little for a commit.
func (r *ForRun) Review(d plan.Denial) (string, Why) {
	if flag, name, _ := Split(d.Hint); r.ProtectsGit && flag == "--write" && inGit(d.Target) != Git {
		folder, ok := repositoryOf(name)
		whole := plan.Flag(flag, folder)
		if ok && canBeProtected(folder) && !slices.Contains(r.Protected, folder) && r.Objection(d.Target, whole) == wholeRepository {
			return whole, ""
		}
	}
	return r.List.Review(d)
}

// canBeProtected reports whether git's folder has hooks and a config for a mount to cover.
func canBeProtected(folder string) bool {
	hooks, noHooks := os.Lstat(folder + "/hooks")
	config, noConfig := os.Lstat(folder + "/config")
	return noHooks == nil && hooks.IsDir() && noConfig == nil && config.Mode().IsRegular()
}

// inGit says why name, in one of git's folders or being one, is not to be written.
func inGit(name string) Why {
	_, rest, found := strings.Cut(name+"/", "/.git/")
	entry := entryOfRepository(name)
	for _, part := range []string{"hooks", "config", "config.worktree", "commondir"} {
		if entry == part || strings.Contains("/"+rest, "/"+part+"/") {
			return Git
		}
	}
	if _, isRepository := repositoryOf(name); isRepository || found && rest == "" || entry == "modules" || entry == "worktrees" {
		return wholeRepository
	}
	return ""
}

// entryOfRepository returns the entry that holds name in the nearest of git's folders above it, whatever that is called.
func entryOfRepository(name string) string {
	for ; len(name) <= maxPath && name != path.Dir(name); name = path.Dir(name) {
		if _, ok := repositoryOf(path.Dir(name)); ok {
			return path.Base(name)
		}
	}
	return ""
}
