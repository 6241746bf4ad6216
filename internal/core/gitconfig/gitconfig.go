// Package gitconfig tells the everyday changes to a repository's config from
// those through which git could run a program. It only compares texts.
package gitconfig

import (
	"slices"
	"strings"
)

// MaxSize is the length of the longest config that is compared.
const MaxSize = 256 << 10

// Harmless reports whether after differs from before only in what branches
// track, in new remotes, and in the user's name and address.
func Harmless(before, after string) bool {
	if len(before) > MaxSize || len(after) > MaxSize {
		return false
	}
	if before == after {
		return true
	}
	old, oldOK := read(before)
	next, nextOK := read(after)
	if !oldOK || !nextOK || addsLongLine(before, after) {
		return false
	}
	if !slices.Equal(old.fixed(old.settings), old.fixed(next.settings)) {
		return false
	}
	return !slices.ContainsFunc(next.settings, func(s setting) bool { return !old.has[s] && !old.admits(s, next) })
}

type config struct {
	settings []setting
	has      map[setting]bool
	// notes holds the notes on branches, without the branch's name.
	notes map[setting]bool
	// remotes holds each remote that is mentioned, and says whether it has an address.
	remotes map[string]bool
	// main tells a repository's config from a config.worktree, which only adds to it.
	// includes says that it names another file. A remote may be defined in any of them.
	main, includes bool
}

func read(text string) (*config, bool) {
	settings, ok := parse(text)
	c := &config{settings: settings, has: map[setting]bool{}, notes: map[setting]bool{}, remotes: map[string]bool{}}
	for _, s := range settings {
		c.has[s] = true
		switch {
		case s.section == "remote":
			// An empty address takes back those before it.
			c.remotes[s.subsection] = s.key == "url" && s.plain && s.value != "" || s.key != "url" && c.remotes[s.subsection]
		case s.section == "core" && s.key == "repositoryformatversion":
			c.main = true
		case s.section == "include", s.section == "includeif":
			c.includes = true
		case isNote(s):
			s.subsection = ""
			c.notes[s] = true
		}
	}
	return c, ok
}

// isNote knows the remarks that git and editors keep on a branch. They go with it when it is renamed or deleted.
func isNote(s setting) bool {
	return s.section == "branch" && slices.Contains([]string{"description", "vscode-merge-base", "gh-merge-base", "github-pr-owner-number"}, s.key)
}

// fixed returns the settings that must stay as they are, in their order.
func (c *config) fixed(settings []setting) []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool {
		switch s.section {
		case "user":
			return s.subsection == "" && (s.key == "name" || s.key == "email")
		case "branch":
			return s.subsection != "" && (s.key == "remote" || s.key == "merge" || s.key == "rebase" || isNote(s))
		case "remote":
			_, known := c.remotes[s.subsection]
			return !known && c.main && !c.includes && isWord(s.subsection, "._-") && (s.key == "url" || s.key == "fetch")
		default:
			return false
		}
	})
}

// admits judges the value of a setting that next adds. Git takes the name of a remote
// without an address for a folder, where the run could have left a repository with hooks.
func (c *config) admits(s setting, next *config) bool {
	if isNote(s) {
		s.subsection = ""
		return c.notes[s]
	}
	if !s.plain {
		return false
	}
	switch s.section + "." + s.key {
	case "user.name", "user.email":
		return true
	case "branch.remote":
		return s.value == "." || s.value != "" && next.remotes[s.value]
	case "branch.merge":
		return strings.HasPrefix(s.value, "refs/") && !strings.ContainsAny(s.value, " :*")
	case "branch.rebase":
		return s.value == "true" || s.value == "false" || s.value == "merges"
	case "remote.url":
		return isServer(s.value)
	case "remote.fetch":
		branch, into, _ := strings.Cut(s.value, ":")
		branch, ok := strings.CutPrefix(branch, "+refs/heads/")
		return ok && (branch == "*" || isWord(branch, "._-/")) && into == "refs/remotes/"+s.subsection+"/"+branch && next.remotes[s.subsection]
	default:
		return false
	}
}

// isServer reports whether git reaches url by https or ssh, with no part that could pass for an option.
func isServer(url string) bool {
	const pathMarks = "._-/~+"
	scheme, rest, hasScheme := strings.Cut(url, "://")
	server, path, _ := strings.Cut(url, ":")
	if hasScheme {
		server, path, _ = strings.Cut(rest, "/")
	}
	server, port, _ := strings.Cut(server, ":")
	user, host, hasUser := strings.Cut(server, "@")
	return (!hasScheme || scheme == "https" || scheme == "ssh") &&
		isWord(user, "._-") && (!hasUser || isWord(host, "._-")) && strings.Trim(port, "0123456789") == "" &&
		path != "" && path[0] != '-' && strings.Trim(path, alphanumeric+pathMarks) == ""
}

// addsLongLine guards a git older than 2.40.1, which takes the end of a long
// line for a line of its own when it renames or removes a section.
func addsLongLine(before, after string) bool {
	const maxLine = 500
	for line := range strings.SplitSeq(after, "\n") {
		if len(line) > maxLine && !strings.Contains(before, "\n"+line+"\n") {
			return true
		}
	}
	return false
}
