// Package gitwatch warns of what a run changed in git's folders. It enforces nothing.
package gitwatch

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/confine/confine/internal/core/gitconfig"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// Watch notices changes to the files through which git can be made to run a
// program. It looks at a bounded number of names and times, and reads only configs.
type Watch struct {
	folders []string
	before  survey
}

type stamp struct {
	inode         uint64
	size, changed int64
}

type survey struct {
	stamps map[string]stamp
	// budget is how many more entries may be listed. Below zero, some were missed.
	budget int
	// configs holds texts by name, and kept is their total length.
	configs map[string]string
	kept    int
}

// Start takes the first look at the folders of some repositories.
func Start(folders []string) Watch {
	w := Watch{folders: slices.Compact(slices.Sorted(slices.Values(folders)))}
	w.before = w.look()
	return w
}

// Changes returns a warning for each file that is new or different since Start.
func (w *Watch) Changes() (warnings []string) {
	const maxWarnings = 20
	after := w.look()
	for _, name := range slices.Sorted(maps.Keys(after.stamps)) {
		if after.stamps[name] == w.before.stamps[name] {
			continue
		}
		warning := fmt.Sprintf("the run added or changed %q, through which git can run a program: review it before you use git there", name)
		if after.harmlessSince(&w.before, name) {
			branch, remote := gitconfig.Retargeted(w.before.configs[name], after.configs[name])
			if branch == "" {
				continue
			}
			warning = fmt.Sprintf("the run made the branch %q track the remote %q in %q: check its address before you push or pull", branch, remote, name)
		}
		if len(warnings) == maxWarnings {
			return append(warnings, "the run added or changed more files of git's than are listed")
		}
		warnings = append(warnings, warning)
	}
	if after.budget < 0 {
		warnings = append(warnings, "git's folder could not be checked in full for new hooks and settings")
	}
	return warnings
}

func (w *Watch) look() survey {
	s := survey{budget: 8192, configs: map[string]string{}}
	for _, folder := range w.folders {
		s.repository(folder)
	}
	return s
}

func (s *survey) mark(name string) {
	if now, exists := stampOf(name); exists {
		if s.stamps == nil {
			s.stamps = map[string]stamp{}
		}
		s.stamps[name] = now
	}
}

// list returns the entries of a folder. Anything else under its name is marked.
func (s *survey) list(folder string) []plan.Entry {
	entries, whole := resolve.List(folder, max(s.budget, 0))
	s.budget -= len(entries)
	if !whole && s.budget <= 0 {
		s.budget = -1
	} else if !whole {
		s.mark(folder)
	}
	return entries
}

func (s *survey) repository(folder string) {
	s.mark(folder + "/commondir")
	for _, name := range []string{"config", "config.worktree"} {
		s.mark(folder + "/" + name)
		s.keepConfig(folder + "/" + name)
	}
	for _, hook := range s.list(folder + "/hooks") {
		s.mark(folder + "/hooks/" + hook.Name)
	}
	for _, worktree := range s.list(folder + "/worktrees") {
		s.repository(folder + "/worktrees/" + worktree.Name)
	}
	s.modules(folder + "/modules")
}

// checkout marks the file that ties a submodule's working folder to its repository.
func (s *survey) checkout(folder string) {
	if worktree := gitconfig.Worktree(s.configs[folder+"/config"]); worktree != "" {
		s.mark(path.Join(folder, worktree, ".git"))
	}
}

// modules finds submodules, whose names may have slashes in them.
func (s *survey) modules(folder string) {
	for _, entry := range s.list(folder) {
		name := folder + "/" + entry.Name
		if entry.Type == plan.Link {
			s.mark(name)
		}
		if entry.Type != plan.Folder {
			continue
		}
		s.repository(name)
		s.checkout(name)
		if _, isRepository := stampOf(name + "/HEAD"); !isRepository {
			s.modules(name)
		}
	}
}
