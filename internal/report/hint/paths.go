package hint

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// runLater lists what the host runs or obeys outside any sandbox, as patterns for [plan.Account.Expand].
var runLater = []struct {
	why   Why
	paths []string
}{
	{"shells run what is there when they start", []string{
		"~/.profile", "~/.bashrc", "~/.bashrc.d", "~/.bash_profile", "~/.bash_login", "~/.bash_logout", "~/.bash_aliases",
		"~/.bash_completion", "~/.zshrc", "~/.zshenv", "~/.zprofile", "~/.zlogin", "~/.zlogout", "~/.oh-my-zsh", "~/.kshrc",
		"~/.mkshrc", "~/.shrc", "~/.cshrc", "~/.tcshrc", "~/.login", "~/.logout", "~/.inputrc", "~/.config/fish", "~/.config/zsh",
		"~/.config/nushell", "~/.config/powershell", "~/.config/direnv", "~/.local/share/direnv", "~/.local/share/bash-completion",
		"~/.cargo/env", "~/.nvm/nvm.sh", "$BASH_ENV", "$ENV",
		"$ZDOTDIR/.zshrc", "$ZDOTDIR/.zshenv", "$ZDOTDIR/.zprofile", "$ZDOTDIR/.zlogin", "$ZDOTDIR/.zlogout",
		"/etc/profile", "/etc/profile.d", "/etc/bash.bashrc", "/etc/bashrc", "/etc/bash_completion.d", "/etc/zsh", "/etc/zshrc",
		"/etc/zshenv", "/etc/zprofile", "/etc/fish", "/etc/environment",
	}},
	{Git, []string{"~/.gitconfig", "~/.config/git", "$GIT_CONFIG_GLOBAL", "$GIT_CONFIG_SYSTEM", "/etc/gitconfig"}},
	{"the host starts what is named there", []string{
		"~/.config/autostart", "~/.config/systemd", "~/.config/environment.d", "~/.config/plasma-workspace",
		"~/.local/share/systemd", "~/.local/share/applications", "~/.local/share/dbus-1", "~/.pam_environment", "~/.xinitrc",
		"~/.xprofile", "~/.xsession", "~/.xsessionrc", "~/Library/LaunchAgents", "/run/user/$UID/systemd",
		"/etc/xdg/autostart", "/etc/systemd", "/run/systemd/system", "/etc/init.d", "/etc/rc.local", "/etc/crontab", "/etc/cron.d",
		"/etc/cron.hourly", "/etc/cron.daily", "/etc/cron.weekly", "/etc/cron.monthly", "/var/spool/cron", "/etc/udev",
		"/Library/LaunchAgents", "/Library/LaunchDaemons",
	}},
	{"it decides who may log in, or what every program loads", []string{
		"/etc/passwd", "/etc/group", "/etc/sudoers", "/etc/sudoers.d", "/etc/pam.d", "/etc/ssh", "/etc/ld.so.preload",
		"/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/libexec", "/boot",
	}},
	{"other tools run what is named there", []string{
		"~/.vimrc", "~/.vim", "~/.config/nvim", "~/.emacs", "~/.emacs.d", "~/.config/emacs", "~/.vscode", "~/.config/Code/User",
		"~/.tmux.conf", "~/.config/tmux", "~/.screenrc", "~/.gdbinit", "~/.lldbinit", "~/.hgrc", "~/.local/lib", "$PYTHONSTARTUP",
		"~/.cargo/config", "~/.cargo/config.toml", "~/.rustup/toolchains", "~/.config/go/env", "~/.gradle/init.d",
		"~/.gradle/init.gradle", "~/.mavenrc", "~/.yarnrc", "~/.docker/cli-plugins", "~/.claude/settings.json", "~/.claude/hooks",
		"~/.codex/config.toml", "~/.gemini/settings.json", "~/.config/opencode",
	}},
	{"the host runs the programs in a folder on PATH", []string{
		"$PATH", "~/bin", "~/.local/bin", "~/.cargo/bin", "~/go/bin",
		"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin",
	}},
}

// homeMarks are files by which a folder is known to be somebody's home.
var homeMarks = []string{".bashrc", ".bash_profile", ".profile", ".zshrc", ".gitconfig", ".ssh"}

// place is a path that no grant may reach.
type place struct {
	path string
	why  Why
}

// load finds this account's places, under their own names and where their links lead.
func (l *List) load() {
	if l.real != nil {
		return
	}
	l.real = map[string]string{"/": "/"}
	l.stores = slices.Clone(l.Hidden)
	for _, store := range plan.Stores {
		for name := range l.Account.Expand(store.Paths) {
			l.stores = append(l.stores, l.names(name)...)
		}
	}
	for _, row := range runLater {
		for pattern := range l.Account.Expand(row.paths) {
			for _, name := range l.names(pattern) {
				l.runLater = append(l.runLater, place{name, row.why})
			}
		}
	}
	for _, home := range l.Account.Homes {
		l.homes = append(l.homes, l.names(home)...)
	}
}

// names returns where name's own entry lies, and where it leads.
func (l *List) names(name string) []string {
	if !path.IsAbs(name) {
		return nil // It means another place in each working folder.
	}
	name = path.Clean(name)
	names := slices.Compact([]string{path.Join(l.resolve(path.Dir(name), 0), path.Base(name)), l.resolve(name, 0)})
	// A file that is switched off is often a link to /dev/null.
	return slices.DeleteFunc(names, func(name string) bool { return name == "/" || name == os.DevNull })
}

// resolve follows the links in a clean, absolute name, even to what does not exist yet.
func (l *List) resolve(name string, links int) string {
	const maxLinks = 40
	real, known := l.real[name]
	if known {
		return real
	}
	folder := l.resolve(path.Dir(name), links)
	real = path.Join(folder, path.Base(name))
	l.real[name] = real // A loop of links ends here.
	target, err := os.Readlink(real)
	if err == nil && links < maxLinks {
		if !path.IsAbs(target) {
			target = folder + "/" + target
		}
		real = l.resolve(path.Clean(target), links+1)
		l.real[name] = real
	}
	return real
}

// inStore reports whether name is a credential store or lies in one. Stores
// count by name in any folder, as a report may come from another account.
func (l *List) inStore(name string) bool {
	if plan.WithinAny(name, l.stores) {
		return true
	}
	for _, rest := range homeRelative(name) {
		for _, store := range plan.Stores {
			if plan.WithinAny(rest, store.Paths) {
				return true
			}
		}
	}
	return false
}

func (l *List) holdsStore(name string) bool {
	return slices.ContainsFunc(l.stores, func(store string) bool { return plan.Within(store, name) && exists(store) })
}

func (l *List) holdsHome(name string) bool {
	return name == "/" || isUsualHome(name) ||
		slices.ContainsFunc(l.homes, func(home string) bool { return plan.Within(home, name) }) ||
		slices.ContainsFunc(homeMarks, func(mark string) bool { return exists(name + "/" + mark) })
}

func isUsualHome(name string) bool {
	parents := []string{"/home", "/Users", "/var/home"}
	return name == "/root" || slices.Contains(parents, name) || slices.Contains(parents, path.Dir(name))
}

// inOthersSettings reports whether name is among the dot files of another
// account, whose variables and links are not known.
func (l *List) inOthersSettings(name string) bool {
	return slices.ContainsFunc(homeRelative(name), func(rest string) bool {
		home := strings.TrimSuffix(name, rest[1:])
		return isUsualHome(home) && !slices.Contains(l.homes, home)
	})
}

// runsLater says why the host would run what is written to name, or into it.
// A file that is missing counts, as the command could create it.
func (l *List) runsLater(name string) Why {
	overlaps := func(a, b string) bool { return plan.Within(a, b) || plan.Within(b, a) }
	for _, p := range l.runLater {
		if overlaps(name, p.path) {
			return p.why
		}
	}
	for _, rest := range homeRelative(name) {
		for _, row := range runLater {
			if slices.ContainsFunc(row.paths, func(pattern string) bool { return overlaps(rest, pattern) }) {
				return row.why
			}
		}
	}
	return inGit(name)
}

// homeRelative writes name as ~/... from each folder that could be a home, going by what comes next.
func homeRelative(name string) (rests []string) {
	const most = 8 // It bounds the work on a forged report.
	for at := 0; at < len(name) && len(rests) < most; at++ {
		rest := name[at:]
		if strings.HasPrefix(rest, "/.") || plan.Within(rest, "/Library") || plan.Within(rest, "/snap") {
			rests = append(rests, "~"+rest)
		}
	}
	return rests
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func isDisk(name string) bool {
	info, err := os.Stat(name)
	return name == "/dev/mem" || err == nil && info.Mode()&(fs.ModeDevice|fs.ModeCharDevice) == fs.ModeDevice
}

// isPowerful knows key agents, session buses, container engines, terminal
// multiplexers and display servers by their sockets' usual names.
func (l *List) isPowerful(socket string) bool {
	marks := []string{"agent", "keyring", "/bus", "dbus", "systemd/private", "docker", "containerd", "podman", "tmux-", "/screen/", ".X11-unix"}
	return slices.Contains(l.names(l.Account.Getenv("SSH_AUTH_SOCK")), socket) ||
		slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(socket, mark) })
}
