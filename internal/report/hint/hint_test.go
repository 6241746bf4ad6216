//go:build unix

package hint_test

import (
	"os"
	"path"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/testenv"
)

func TestWhatIsOffered(t *testing.T) {
	dir := testenv.TempDir(t)
	for _, name := range []string{"home/.cache/huggingface/token", "dotfiles/bashrc", "earlier/.profile"} {
		if err := os.MkdirAll(path.Dir(dir+"/"+name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(dir+"/"+name, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"home/.bashrc": "../dotfiles/bashrc", "home/.zshrc": dir + "/unmade/zshrc", "alias": "tools", "loop": "loop"} {
		if err := os.Symlink(target, dir+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	env := map[string]string{"PATH": dir + "/alias:.:" + dir + "/sdk/bin", "XDG_CONFIG_HOME": dir + "/xdg", "GNUPGHOME": dir + "/home", "CODEX_HOME": "~/codex"}
	list := hint.List{
		Account:   plan.Account{Homes: []string{dir + "/home"}, Getenv: func(name string) string { return env[name] }},
		Protected: []string{dir + "/root/policy.toml"},
	}
	for offered, grants := range map[bool][]string{
		false: {
			"--write home", "--read home", "--write .", "--write earlier", "--read home/.aws/credentials", "--read home/codex/auth.json",
			"--write home/.cache", "--read home/.cache", "--write home/.bashrc", "--write dotfiles", "--write unmade", "--write home/.gitconfig",
			"--write home/.config", "--write home/.local", "--write xdg/autostart", "--write xdg", "--write tools", "--write alias/ls", "--write sdk",
			"--write gone/.bashrc", "--write gone/.config", "--write root/.git/hooks", "--write root/.git", "--write root/.git/modules/a/config",
			"--write root/policy.toml", "--write bad\xff", "--write bad\ufffd", "--write bad\u202e", "--allow-socket docker.sock",
		},
		true: {
			"--write home/data", "--write home/.cache/pip", "--write home/.config/app", "--write xdg/app", "--read home/.bashrc", "--read tools/ls",
			"--write sdk/cache", "--write root/.git/objects", "--write loop", "--write café", "--write app/bin", "--allow-socket db.sock",
		},
	} {
		for _, grant := range grants {
			flag, name, _ := strings.Cut(grant, " ")
			d := plan.Denial{Target: path.Join(dir, name), Hint: plan.Flag(flag, path.Join(dir, name))}
			got, why := list.Review(d)
			flag, glob, _ := hint.Split(got)
			if offered && (got != d.Hint || why != "") || !offered && (flag != "--tolerate" || !report.Match(glob, d.Target) || why == "") {
				t.Errorf("%q: got %q (%s)", grant, got, why)
			}
		}
	}
	if got, _ := list.Review(plan.Denial{Target: "/home/a/**", Hint: "--write /home/a"}); got != "--tolerate '/home/a/??'" {
		t.Errorf("stars in a name gave %q", got)
	}
}

func TestTheWholeNetworkIsNotOfferedForTheLoopback(t *testing.T) {
	for target, offered := range map[string]bool{
		"127.0.0.1:80": false, "127.8.8.8:80": false, "127.0.0.1": false, "[::1]:80": false, "::1": false,
		"[::ffff:127.0.0.1]:80": false, "localhost:80": false, "192.0.2.1:80": true, "[2001:db8::1]:80": true,
	} {
		got, _ := new(hint.List).Review(plan.Denial{Op: plan.OpConnect, Target: target, Hint: "--allow-network"})
		if (got == "--allow-network") != offered {
			t.Errorf("%s: got %q", target, got)
		}
	}
}
