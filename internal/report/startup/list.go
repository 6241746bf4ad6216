// Package startup knows the files that the host runs or obeys later, outside any
// sandbox, and warns of a run that changed some of them. It enforces nothing.
package startup

import (
	"path"
	"strings"
)

// files are what a program outside any sandbox runs or obeys with little or no
// asking. A pattern matches consecutive parts of a path, in lower case and at any
// depth, so a folder's name covers what is in it.
var files = []struct {
	what string
	// watched are plain names that act as soon as a project is opened or entered.
	// Every run looks for them at the top of its root.
	watched string
	others  string
}{
	{"a git hook", "", ".git/hooks .githooks .husky .pre-commit-config.yaml lefthook.yml .lefthook.yml"},
	{"git settings, which can name programs", "", ".git/config .git/config.worktree .git/commondir .git/info/attributes .git/rebase-merge/git-rebase-todo .gitconfig .gitmodules .gitattributes .config/git .hg/hgrc"},
	{"a shell start-up file", ".envrc .mise.toml mise.toml", ".profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .zshrc .zshenv .zprofile .zlogin .zlogout .kshrc .cshrc .tcshrc .config/fish bin/activate*"},
	{"an editor start-up file", ".vscode .idea .zed .devcontainer .devcontainer.json .exrc .nvimrc .nvim.lua .lazy.lua .dir-locals.el", "*.code-workspace .vimrc .vim .config/nvim .emacs .emacs.d"},
	{"a coding agent's settings", ".mcp.json .claude .cursor .codex .gemini .opencode opencode.json opencode.jsonc .aider.conf.yml", ""},
	{"a debugger start-up file", "", ".gdbinit .lldbinit .pdbrc"},
	{"a Python start-up file", "", "sitecustomize.py usercustomize.py site-packages/*.pth conftest.py"},
	{"a login or service file", "", ".ssh .config/autostart .config/systemd library/launchagents"},
	{"a CI job", "", ".github/workflows .github/actions .gitlab-ci.yml .circleci jenkinsfile"},
	{"a build or package script", "", "makefile gnumakefile justfile setup.py build.rs .cargo/config .cargo/config.toml gradlew mvnw .mvn .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs package.json"},
}

// Kind says what kind of start-up file a path is, or "".
func Kind(name string) string {
	parts := strings.Split(strings.ToLower(name), "/")
	if parts[len(parts)-1] == ".git" {
		return "a pointer to a git folder, and so to its hooks"
	}
	// The git folders of submodules and worktrees have hooks and settings of their own.
	for i := 0; i+3 < len(parts); i++ {
		if parts[i] == ".git" && (parts[i+1] == "modules" || parts[i+1] == "worktrees") {
			for j := i + 3; j < len(parts); j++ {
				if what := listed(append([]string{".git"}, parts[j:]...)); what != "" {
					return what
				}
			}
		}
	}
	return listed(parts)
}

func listed(parts []string) string {
	for _, row := range files {
		for pattern := range strings.FieldsSeq(row.watched + " " + row.others) {
			length := strings.Count(pattern, "/") + 1
			for i := 0; i+length <= len(parts); i++ {
				if matched, _ := path.Match(pattern, strings.Join(parts[i:i+length], "/")); matched { // The patterns are well formed.
					return row.what
				}
			}
		}
	}
	return ""
}
