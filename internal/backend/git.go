package backend

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/plan"
)

// coverGit protects the files through which git would later run a program, in
// the repository of each writable folder.
func (r *resolver) coverGit() *plan.Failure {
	for _, folder := range slices.Clone(r.Writable) {
		if folder.Type != plan.Folder {
			continue
		}
		dotGit := folder.Name + "/.git"
		switch at := r.find(dotGit); at.Type {
		case plan.Folder:
			r.coverRepository(dotGit)
		case plan.File:
			r.protectGit(dotGit, "it names git's folder")
			r.coverLinked(folder.Name, at)
		default:
		}
	}
	return nil
}

func (r *resolver) coverRepository(gitDir string) {
	r.protectGit(gitDir+"/hooks", "git runs these programs")
	r.protectGit(gitDir+"/config", "it can name programs for git to run")
	if at := r.find(gitDir); within(at.Name, r.Writable) {
		r.Git.folders = append(r.Git.folders, at.Name)
	}
}

func (r *resolver) protectGit(name, why string) {
	at := r.find(name)
	exposed := within(at.Name, r.Writable)
	if slices.Contains(r.asked, at.Name) || !exposed && !slices.ContainsFunc(at.links, func(link string) bool { return within(link, r.Writable) }) {
		return
	}
	if !r.restrict(Protect, at, Restriction{Builtin: true, Otherwise: plan.ProtectGit}, "", why) && exposed {
		r.Unsupported = append(r.Unsupported, plan.ProtectGit) // It would take a placeholder in the root.
	}
}

// coverLinked follows a .git file. The file is the project's and may be forged,
// so it grants nothing unless a folder that the run cannot write names it back.
func (r *resolver) coverLinked(folder string, dotGit found) {
	gitDir := r.follow(dotGit.Name, "gitdir: ", folder)
	if gitDir.Type != plan.Folder {
		return
	}
	common := path.Dir(path.Dir(gitDir.Name))
	linked := path.Base(path.Dir(gitDir.Name)) == "worktrees" &&
		r.follow(gitDir.Name+"/gitdir", "", gitDir.Name).Name == folder+"/.git" &&
		r.follow(gitDir.Name+"/commondir", "", gitDir.Name).Name == common
	if !linked {
		r.coverRepository(gitDir.Name)
		return
	}
	if r.GitWorktree && folder == r.Root && r.Layer == (plan.Layer{}) && !within(gitDir.Name, r.Writable) {
		for _, name := range []string{gitDir.Name, common + "/objects", common + "/refs", common + "/logs", common + "/reftable"} {
			if at := r.find(name); at.Path == (Path{name, plan.Folder}) && r.can(at.Path, mayWrite|mayEnter) {
				r.Writable = append(r.Writable, at.Path)
				r.note(Write, name, "", "git commits there from this worktree")
			}
		}
		r.Git.folders = append(r.Git.folders, gitDir.Name)
	}
	r.protectGit(gitDir.Name+"/commondir", "it names git's folder")
	r.protectGit(gitDir.Name+"/gitdir", "it ties the worktree to its repository")
	r.coverRepository(common)
}

// follow finds the path on the one line of a small file.
func (r *resolver) follow(name, prefix, from string) found {
	const maxSize = 4096
	if r.node(name).kind != plan.File {
		return found{}
	}
	file, err := openFile(name)
	if err != nil {
		return found{}
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxSize)) // What cannot be read names nothing.
	target, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if !ok || target == "" {
		return found{}
	}
	if !path.IsAbs(target) {
		target = from + "/" + target
	}
	return r.find(target)
}
