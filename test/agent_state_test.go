//go:build linux

package test

import (
	"os"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

func TestAnAgentsStateIsItsProjectsAlone(t *testing.T) {
	everywhere(t, func(p project) {
		home := testenv.TempDir(p)
		p.env = []string{"HOME=" + home, "PATH=/usr/bin:/bin", "CODEX_HOME=" + home + "/moved"}
		login := strings.TrimSpace(p.ok("--preset", "codex", "sh", "-c", `echo token > $CODEX_HOME/auth.json && echo $CODEX_HOME/auth.json`))
		if got := p.ok("--preset", "codex", "cat", login); got != "token\n" || !strings.HasPrefix(login, home+"/.cache/confine/") {
			p.Errorf("the next run found %q in %s", got, login)
		}

		other := p
		other.dir = testenv.TempDir(p)
		refused := func(p project, args ...string) {
			p.Helper()
			if res := p.run(args...); res.Status == confine.StatusOK || len(res.Stdout) > 0 {
				p.Errorf("%q: %s", args, show(res))
			}
		}
		refused(other, "--preset", "codex", "cat", login)
		refused(p, "--preset", "claude-code", "cat", login)
		refused(p, "cat", login)

		for _, own := range []string{home + "/.codex/config.toml", home + "/moved/config.toml"} {
			p.ok("cat", p.write(own, "key"))
			refused(p, "--preset", "codex", "cat", own)
			p.ok("--preset", "codex", "--read", own, "cat", own)
		}
		p.ok("--preset", "codex", "ls", home)
	})
}

func TestAnAgentIsFoundWhereItWasInstalled(t *testing.T) {
	const nvm = "/.nvm/versions/node/v22.0.0"
	everywhere(t, func(p project) {
		for bin, program := range map[string]string{
			nvm + "/bin":       nvm + "/lib/node_modules/agent/cli.js",
			"/.npm-global/bin": "/.npm-global/lib/node_modules/agent/cli.js",
			"/.local/bin":      "/.local/share/claude/versions/2.0.0",
		} {
			home := testenv.TempDir(p)
			p.env = []string{"HOME=" + home, "PATH=" + home + "/none"}
			p.must(os.Chmod(p.write(home+program, "#!/bin/sh\necho started; cat "+p.write(home+"/.local/notes", "private")), 0o755))
			p.must(os.MkdirAll(home+bin, 0o755))
			p.must(os.Symlink(home+program, home+bin+"/claude"))
			res := p.run("--root", ".", "--read-scope", "system", "--preset", "claude-code", "claude")
			if string(res.Stdout) != "started\n" || res.Status != confine.StatusBlocked {
				p.Errorf("in %s: %s", bin, show(res))
			}
		}
	})
}
