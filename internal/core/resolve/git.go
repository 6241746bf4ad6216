package resolve

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// coverGit protects the files through which git would later run a program, in
// each repository that a writable folder is, holds at its top, or lies in.
func (r *resolver) coverGit() *plan.Failure {
	visited := PathSet{}
	for _, granted := range slices.Clone(r.Writable) {
		if granted.Type != plan.Folder {
			continue
		}
		if r.isGitFolder(granted.Name) {
			r.coverRepository(granted.Name)
		}
		for folder := range upwards(granted.Name) {
			if visited[folder] {
				break
			}
			visited[folder] = true
			r.coverCheckout(folder)
			if path.Base(folder) == ".git" {
				r.GitFolders = append(r.GitFolders, folder) // A grant inside it may hold a submodule's or a worktree's files.
			}
		}
	}
	return nil
}

// isGitFolder recognises git's own folder under any name. A run can move HEAD
// aside until the next one, so the config, which it cannot change, counts too.
func (r *resolver) isGitFolder(folder string) bool {
	return path.Base(folder) == ".git" ||
		r.node(folder+"/HEAD").kind == plan.File && r.node(folder+"/objects").kind == plan.Folder ||
		strings.Contains(r.head(folder+"/config"), "repositoryformatversion")
}

func (r *resolver) coverCheckout(folder string) {
	dotGit := path.Join(folder, ".git")
	at := r.find(dotGit)
	switch {
	case at.Type == plan.Folder:
		r.coverRepository(dotGit)
	case at.Type == plan.File:
		r.protectGit(dotGit, "it names git's folder")
		r.coverLinked(folder, at)
	case at.barrier != "" && r.node(at.barrier).owned:
		r.protectGit(dotGit, "it is closed, and may hold git's files")
	}
}

func (r *resolver) coverRepository(gitDir string) {
	r.protectRepository(gitDir)
	at := r.find(gitDir)
	if r.exposed(at.Name) {
		r.GitFolders = append(r.GitFolders, at.Name)
	}
	r.coverSubmodules(at.Name+"/modules", new(maxSubmodules))
}

// maxSubmodules bounds the mounts that one repository takes.
const maxSubmodules = 128

const whyGitConfig = "it can name programs for git to run"

func (r *resolver) protectRepository(gitDir string) {
	r.protectGit(gitDir+"/hooks", "git runs these programs")
	r.protectGit(gitDir+"/config", whyGitConfig)
	r.protectWorktreeConfig(gitDir)
}

// protectWorktreeConfig passes over a missing file, which git reads only if the config tells it to.
func (r *resolver) protectWorktreeConfig(gitDir string) {
	if name := gitDir + "/config.worktree"; r.find(name).Type != plan.Missing {
		r.protectGit(name, whyGitConfig)
	}
}

func (r *resolver) protectGit(name, why string) {
	at := r.find(name)
	exposed := r.exposed(at.Name)
	if r.asked[at.Name] || r.gitFiles[name] || !exposed && !slices.ContainsFunc(at.links, r.exposed) {
		return
	}
	r.gitFiles[name] = true
	if !r.restrict(Protect, at, Restriction{Builtin: true, Otherwise: plan.ProtectGit}, "", why) && exposed {
		r.Unsupported = append(r.Unsupported, plan.ProtectGit) // It would take a placeholder in the root.
	}
}

// IsGitConfig reports whether r protects a config of git's, and has absorbed no rule of another kind.
func (r Restriction) IsGitConfig() bool {
	name := path.Base(r.Name)
	return r.Builtin && r.Otherwise == plan.ProtectGit && r.Type == plan.File && (name == "config" || name == "config.worktree")
}

// coverLinked follows a .git file. The file is the project's and may be forged,
// so it grants nothing unless a folder that the run cannot write names it back.
func (r *resolver) coverLinked(folder string, dotGit found) {
	gitDir := r.follow(dotGit.Name, "gitdir: ", folder)
	if gitDir.Type != plan.Folder {
		return
	}
	common := path.Dir(path.Dir(gitDir.Name))
	back := r.follow(gitDir.Name+"/gitdir", "", gitDir.Name)
	linked := path.Base(path.Dir(gitDir.Name)) == "worktrees" && back.Name == folder+"/.git" &&
		r.follow(gitDir.Name+"/commondir", "", gitDir.Name).Name == common
	if !linked {
		r.coverRepository(gitDir.Name)
		return
	}
	if r.GitWorktree && folder == r.Root && r.Layer == (plan.Layer{}) && !r.exposed(gitDir.Name) && !r.reach.steers(back) {
		for _, name := range []string{gitDir.Name, common + "/objects", common + "/refs", common + "/logs", common + "/reftable"} {
			if at := r.find(name); at.Path == (Path{name, plan.Folder}) && r.can(at.Path, mayWrite|mayEnter) {
				r.Writable = append(r.Writable, at.Path)
				r.note(Write, name, "", "git commits there from this worktree")
			}
		}
		r.GitFolders = append(r.GitFolders, gitDir.Name)
	}
	r.protectGit(gitDir.Name+"/commondir", "it names git's folder")
	r.protectGit(gitDir.Name+"/gitdir", "it ties the worktree to its repository")
	r.protectWorktreeConfig(gitDir.Name)
	r.coverRepository(common)
}

// head returns the start of a regular file, or nothing.
func (r *resolver) head(name string) string {
	const maxSize = 4096
	if r.node(name).kind != plan.File {
		return ""
	}
	file, err := openFile(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxSize)) // What cannot be read names nothing.
	return string(text)
}

// follow finds the path on the one line of a small file.
func (r *resolver) follow(name, prefix, from string) found {
	target, ok := strings.CutPrefix(strings.TrimRight(r.head(name), "\r\n"), prefix)
	if !ok || target == "" {
		return found{}
	}
	if !path.IsAbs(target) {
		target = from + "/" + target
	}
	return r.find(target)
}
