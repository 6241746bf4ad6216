//go:build unix

package service_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func (m *machine) program(name, text string) string {
	check(m.t, os.Chmod(m.write(name, text), 0o700))
	return m.path(name)
}

func (m *machine) link(name, target string) {
	check(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o700))
	check(m.t, os.Symlink(target, m.path(name)))
}

// installPrograms fills the home folder as installers do, and returns the programs. Each prints its name.
func (m *machine) installPrograms() []string {
	m.program("home/bin/plain", "#!/bin/sh\necho plain")
	m.program("home/loose", "#!/bin/sh\necho loose")
	m.link("home/.local/bin/linked", m.program("home/src/tool/main", "#!/bin/sh\necho linked"))

	const nvm = "home/.nvm/versions/node/v22.0.0"
	m.link(nvm+"/bin/global", "../lib/node_modules/global/bin/cli.js")
	m.program(nvm+"/lib/node_modules/global/bin/cli.js", "#!/usr/bin/env node\nconsole.log(require('../name'))")
	m.write(nvm+"/lib/node_modules/global/name.js", "module.exports = 'global'")

	for _, venv := range []struct{ folder, script string }{
		{"home/work/app", "home/work/app/bin/active"},
		{"home/.local/share/pipx/venvs/x", "home/.local/share/pipx/venvs/x/bin/pipx"},
		{"home/envs/y", "home/.local/bin/shebang"},
	} {
		check(m.t, exec.Command(testenv.Tool(m.t, "python3"), "-m", "venv", "--without-pip", m.path(venv.folder)).Run())
		packages := must(filepath.Glob(m.path(venv.folder, "lib/*/site-packages")))[0]
		check(m.t, os.WriteFile(packages+"/own.py", []byte("print('"+filepath.Base(venv.script)+"')"), 0o600))
		m.program(venv.script, "#!"+m.path(venv.folder, "bin/python")+" -B\nimport own")
	}
	m.link("home/.local/bin/pipx", m.path("home/.local/share/pipx/venvs/x/bin/pipx"))

	m.program("home/.rbenv/shims/shim", "#!/bin/sh\nexec "+m.program("home/.rbenv/versions/3/bin/shim", "#!/bin/sh\necho shim"))
	m.program("home/.cargo/bin/rustup", "#!/bin/sh\ncat \"$RUSTUP_HOME/name\"")
	m.write("home/.rustup/name", "rustup\n")

	for _, folder := range []string{"home", "home/bin", "home/.local/bin", nvm + "/bin", "home/work/app/bin", "home/.rbenv/shims", "home/.cargo/bin"} {
		m.search = m.path(folder) + ":" + m.search
	}
	return []string{"plain", "loose", "linked", "global", "active", "pipx", "shebang", "shim", "rustup"}
}

func TestMCPDoesNotGrantALinkedDotLocalAsAnInstallation(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	m := newMachine(t)
	m.link("home/.local", m.path("disk/local"))
	m.write("disk/local/lib/name", "tool\n")
	m.program("disk/local/bin/go", "#!/bin/sh\ncat "+m.path("home/.local/lib/name")+" "+m.write("disk/local/share/notes", "private"))
	m.write("project/file", "")
	m.search = m.path("home/.local/bin") + ":" + m.search
	call := m.mcp(m.path("project"), "--root", ".")
	if got := decode[confine.Result](call("run", shell("go"))); string(got.Stdout) != "tool\n" {
		t.Errorf("it printed %q, %q", got.Stdout, got.Stderr)
	}
}

func TestMCPRunsTheProgramsOnPathAndReadsNothingElse(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node")
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		programs := m.installPrograms()
		private := []string{
			m.write("home/notes", "private"), m.write("home/lib/notes", "private"), m.write("home/.local/share/notes", "private"),
			m.write("home/src/tool/.env", "private"), m.write("home/work/app/.env", "private"), m.write("home/data/notes", "private"),
			m.write("home/.cargo/credentials.toml", "private"), m.program("home/.ssh/key", "private"),
			m.program("home/aimed/bin/x", "private"), m.program("home/named/bin/x", "private"), m.program("home/turned/bin/x", "private"),
		}
		m.link("home/bin/key", m.path("home/.ssh/key"))
		m.link("home/bin/notes", m.path("home/notes"))
		m.link("home/work/app/share", m.path("home/data"))
		// An earlier command could have left these in the root.
		m.link("project/bin/link", m.path("home/aimed/bin/x"))
		m.program("project/bin/script", "#!"+m.path("home/named/bin/x"))
		m.link("project/folder", m.path("home/turned/bin"))
		m.search = m.path("project/bin") + ":" + m.path("project/folder") + ":" + m.search

		for _, flags := range [][]string{nil, {"--root", m.path("project")}} {
			call := m.mcp(m.path("project"), append(flags, "--backend", string(backend))...)
			for _, name := range programs {
				got := decode[confine.Result](call("run", object{"args": []string{name}}))
				if got.Status != confine.StatusOK || string(got.Stdout) != name+"\n" {
					t.Errorf("%s with %v: %s, %q, %q, %+v", name, flags, got.Status, got.Stdout, got.Stderr, got.Denials)
				}
			}
			got := decode[confine.Result](call("run", shell(`echo began; grep -l private "$@"`, private...)))
			if string(got.Stdout) != "began\n" {
				t.Errorf("with %v it read %s", flags, got.Stdout)
			}
			if got := evidenceOf(call("prove", proofOf("sh", "cat "+m.path("home/bin/plain")+" >&2"))); !got.Ran || strings.Contains(got.Stderr, "echo") {
				t.Errorf("with %v a proof has %+v", flags, got)
			}
		}

		call := m.mcp(m.path("project"), "--root", ".", "--env", "PATH=/usr/bin:/bin", "--backend", string(backend))
		if got := decode[confine.Result](call("run", shell(`echo $PATH; cat "$1"`, m.path("home/bin/plain")))); string(got.Stdout) != "/usr/bin:/bin\n" {
			t.Errorf("with a PATH of its own it printed %q", got.Stdout)
		}
	})
}
