package gitconfig

import "strings"

// Worktree returns the working folder that a submodule's config names, as git writes it, or nothing.
// The text may be only the start of the file.
func Worktree(text string) string {
	_, rest, _ := strings.Cut(text, "\n\tworktree = ")
	folder, _, _ := strings.Cut(rest, "\n")
	return folder
}

// Retargeted returns a branch that after has made to track a remote which before
// lacks, or another one than it did. A plain push from it then goes somewhere new.
func Retargeted(before, after string) (branch, remote string) {
	old, _ := read(before) // A config that cannot be read is not Harmless, which says more.
	next, _ := read(after)
	tracked := map[string]string{}
	for _, s := range old.settings {
		if s.section == "branch" && s.key == "remote" {
			tracked[s.subsection] = s.value
		}
	}
	for _, s := range next.settings {
		if s.section != "branch" || s.key != "remote" || s.value == "." || old.has[s] {
			continue
		}
		if was := tracked[s.subsection]; !old.remotes[s.value] || was != "" && was != "." {
			return s.subsection, s.value
		}
	}
	return "", ""
}
