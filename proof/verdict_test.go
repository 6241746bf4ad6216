//go:build linux || darwin

package proof_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/proof"
)

type poc = map[string]any

func findingOf(members poc) proof.Finding {
	text, _ := json.Marshal(map[string]any{"proofTier": static, "poc": members})
	return proof.Finding{JSON: text}
}

func needLanguage(t *testing.T, lang string) {
	t.Helper()
	testenv.Tool(t, map[string]string{"sh": "sh", "bash": "bash", "python": "python3", "js": "node"}[lang])
}

func TestWebProofs(t *testing.T) {
	t.Parallel()
	target := folder(t, files{
		"app.js": "module.exports = require('http').createServer((q, s) => { require('fs').writeFileSync(q.url.slice(1), ''); s.end() })",
		"app.py": "import socket\ns = socket.socket()\ns.bind(('127.0.0.1', 8123))\ns.listen()\nwhile True: open(s.accept()[0].recv(9), 'w')",
	})
	const listens = "require('./app').listen(8123, '127.0.0.1', () => require('http').get('http://127.0.0.1:8123/PROVEN'))"
	const polls = `import socket, subprocess, sys, time
subprocess.Popen([sys.executable, 'app.py'])
while True:
    try: socket.create_connection(('127.0.0.1', 8123)).send(b'PROVEN'); break
    except OSError: time.sleep(0.1)
time.sleep(0.5)`
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, row := range []struct {
			name, lang, code string
			tier             proof.Tier
			reason           string
		}{
			{"keeps listening", "js", listens, proof.TierProven, "did not exit"},
			{"polls for ever", "python", polls, proof.TierProven, "the control was ended"},
			{"sleeps, then marks", "sh", "sleep 1; touch PROVEN; sleep 600", static, "also appears"},
			{"gives up waiting, then marks", "sh", "test -e app.py || sleep 3; touch PROVEN", static, "also appears"},
			{"marks for a while", "sh", "touch PROVEN; test -e app.py && exit; sleep 1; rm PROVEN", static, "also appears"},
		} {
			t.Run(row.name, func(t *testing.T) {
				t.Parallel()
				needLanguage(t, row.lang)
				opts := proof.Options{Target: target, Command: confine.Command{Backend: backend, Limits: confine.Limits{Timeout: 2 * time.Minute}}}
				began := time.Now()
				got := prove(t, t.Context(), finding(row.lang, row.code, nil), opts)
				expect(t, got, row.tier, row.reason)
				if !got.Evidence.Marker || time.Since(began) >= opts.Command.Limits.Timeout {
					t.Errorf("after %v: %s", time.Since(began), got.JSON)
				}
			})
		}
	})
}

func TestProofThatNeverRanKeepsItsTier(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	opts := proof.Options{Target: folder(t, files{"broken.js": "if (", "broken.py": "def ("})}
	for tier, rows := range map[proof.Tier][][2]string{
		static: {
			{"sh", "if ("}, {"sh", "no_such_program; true"}, {"sh", "no_such_program 2>/dev/null"}, {"sh", "sh absent.sh"},
			{"sh", "python3 -c 'def (' 2>&1; true"}, {"bash", "echo 'x"}, {"bash", "./absent; true"},
			{"python", "def ("}, {"python", "import broken"}, {"python", "import no_such"}, {"python", "os.getpid()"},
			{"python", "import subprocess\nsubprocess.run(['no_such'])"},
			{"js", "if ("}, {"js", "import 'fs'; if ("}, {"js", "require('./broken')"}, {"js", "import {no} from 'fs'"},
			{"js", "require('no_such')"}, {"js", "import 'no_such'"}, {"js", "require('child_process').execFileSync('no_such')"},
			{"js", "import 'fs'; require('fs')"}, {"js", "require('fs').no_such()"}, {"sh", "node -e 'no_such()'"},
			{"python", "import os\nos.no_such()"}, {"python", "import shlex\nshlex.quote()"}, {"python", "def f(): n += 1\nf()"},
			{"sh", "python3 -c 'no_such()'"}, {"sh", "echo begins >&2; python3 -c 'def ('"}, {"sh", "echo | xargs no_such; true"},
			{"sh", "cd absent"}, {"bash", "[[ a b ]]"}, {"bash", "cat <<END\ntext"}, {"bash", "set -u; echo $ABSENT"},
		},
		proof.TierFailed: {
			{"sh", "echo 'HTTP 404: not found'; cat absent"}, {"python", "import ast\nast.literal_eval('a b')"},
			{"python", "open('absent')"}, {"js", "JSON.parse('a b')"}, {"js", "eval('a b')"},
			{"sh", `python3 -c 'eval("no_such", {})'`}, {"python", "import os\nos.fspath(1)"},
		},
	} {
		for _, row := range rows {
			t.Run(row[0]+" "+row[1], func(t *testing.T) {
				needLanguage(t, row[0])
				reason := map[proof.Tier]string{static: "did not run properly", proof.TierFailed: "ran to its end"}[tier]
				expect(t, prove(t, t.Context(), finding(row[0], row[1], nil), opts), tier, reason)
			})
		}
	}
}

func TestKindOfJavaScript(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	testenv.Tool(t, "node")
	for code, want := range (files{
		`const s = "require('x')"; await 0`:           "module",
		`/* first */ import fs from 'fs'`:             "module",
		`import.meta.url`:                             "module",
		`await (async () => {})()`:                    "module",
		"const s = `\nimport os\n`":                   "commonjs",
		`(async () => { await (0); import('fs') })()`: "commonjs",
	}) {
		got := prove(t, t.Context(), finding("js", code+"\nconsole.log(this ? 'commonjs' : 'module')", nil), proof.Options{})
		if got.Evidence.Stdout != want+"\n" {
			t.Errorf("%s: got %s", code, got.JSON)
		}
	}
}

func TestBenignCode(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	testenv.Tool(t, "git")
	const benign, refuses = `test "$(sh app.sh hi)" = hi`, "case $1 in *'$'*) exit 9;; esac\n"
	outside := folder(t, nil)
	for _, row := range []struct {
		name, code, benign, patched string
		tier                        proof.Tier
		fix                         proof.Fix
	}{
		{"a right patch that raises", exploit, benign, refuses + flawed, proof.TierProven, proof.FixClosed},
		{"a patch that breaks quietly", exploit, benign, "true\n", proof.TierProven, proof.FixUnknown},
		{"a patch that misses", exploit, benign, "true\n" + flawed, proof.TierProven, proof.FixOpen},
		{"a patch that misses and breaks", exploit, benign, flawed + "echo more\n", proof.TierProven, proof.FixUnknown},
		{"a patch that removes the marker", exploit, benign, flawed + "test \"$1\" = hi || { sleep 1; rm PROVEN; }\n", proof.TierProven, proof.FixOpen},
		{"a proof that removes its marker", exploit + "; sleep 1; rm PROVEN", "", "true\n", static, ""},
		{"a patch that takes away what the proof calls", "say() { sh app.sh \"$1\"; }; . ./app.sh; say '$(touch PROVEN)'", benign, "unset -f say\n" + flawed, proof.TierProven, proof.FixUnknown},
		{"the same after an old complaint", "no_such; say() { sh app.sh \"$1\"; }; . ./app.sh; say '$(touch PROVEN)'", benign, "unset -f say\n" + flawed, proof.TierProven, proof.FixUnknown},
		{"a right patch beside an old complaint", "no_such; " + exploit, benign, refuses + flawed, proof.TierProven, proof.FixClosed},
		{"a right patch that quotes the attack", exploit, benign, `test "$1" = hi || exec "$1"` + "\n" + flawed, proof.TierProven, proof.FixClosed},
		{"a patch that delays the attack", exploit, benign, `test "$1" = hi || sleep 20` + "\n" + flawed, proof.TierProven, proof.FixUnknown},
		{"the sandbox stops the attack", exploit, benign, "test $1 = hi || touch " + outside + "/new || exit\n" + flawed, proof.TierProven, proof.FixUnknown},
		{"a proof that never exits", "test -e app.sh || exit; " + exploit + "; sleep 600", benign, refuses + flawed, proof.TierProven, proof.FixClosed},
		{"the same with no benign code", "test -e app.sh || exit; " + exploit + "; sleep 600", "", "true\n", proof.TierProven, proof.FixUnknown},
		{"fails on the target", exploit, "exit 1", "true\n", static, ""},
		{"fails beside a failed proof", "true", "exit 1", "true\n", static, ""},
		{"makes the marker", exploit, exploit, "true\n", static, ""},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			members := poc{"lang": "sh", "code": row.code, "timeout": 3}
			if row.benign != "" {
				members["benign"] = row.benign
			}
			opts := proof.Options{Target: folder(t, files{"app.sh": flawed}), Patch: []byte(rewrite("app.sh", flawed, row.patched))}
			if got := prove(t, t.Context(), findingOf(members), opts); got.Tier != row.tier || got.Fix != row.fix {
				t.Errorf("want %s and %q, got %s", row.tier, row.fix, got.JSON)
			}
		})
	}
}

func TestSettingsStayBelowTheOperators(t *testing.T) {
	needs.AnyBackend(t)
	t.Setenv("CALLERS", "private")
	opts := proof.Options{Command: confine.Command{Env: []string{"A=operator"}}}
	got := prove(t, t.Context(), findingOf(poc{"lang": "sh", "code": `echo "$A $B [$CALLERS]"`, "env": files{"A": "own", "B": "$CALLERS", "CALLERS": ""}}), opts)
	if got.Evidence.Stdout != "operator $CALLERS []\n" || got.Evidence.Marker {
		t.Errorf("got %s", got.JSON)
	}
	for own, ceiling := range map[string]time.Duration{"300ms": time.Hour, "1h": 300 * time.Millisecond} {
		opts.Command.Limits.Timeout = ceiling
		got := prove(t, t.Context(), findingOf(poc{"lang": "sh", "code": "sleep 20", "timeout": own}), opts)
		if !got.Evidence.TimedOut || got.Evidence.DurationMs < 200 {
			t.Errorf("%s within %v: got %s", own, ceiling, got.JSON)
		}
	}
	for member, cause := range (files{
		`"timeout":0`: "poc.timeout", `"timeout":"soon"`: "not a duration", `"timeout":[1]`: "poc.timeout", `"benign":7`: "poc.benign",
		`"env":["CALLERS"]`: "must be an object", `"env":{"CALLERS":null}`: "must be a string", `"env":{"A=B":""}`: "name",
		`"env":{"A":"\u0000"}`: "NUL", `"env":{"A":"` + strings.Repeat("x", 1<<16) + `"}`: "larger",
	}) {
		got := prove(t, t.Context(), raw(`{"poc":{"lang":"sh","code":"true",`+member+`}}`), opts)
		if !got.Evidence.Malformed || !strings.Contains(got.Evidence.Reason, cause) {
			t.Errorf("%.40s: got %+v", member, got.Evidence)
		}
	}
}

// activate makes a virtualenv, puts it first in PATH, and returns its site-packages.
func activate(t *testing.T, venv string) string {
	t.Helper()
	testenv.Tool(t, "python3")
	if out, err := exec.CommandContext(t.Context(), "python3", "-m", "venv", "--without-pip", venv).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Setenv("PATH", venv+"/bin:"+os.Getenv("PATH"))
	t.Setenv("VIRTUAL_ENV", venv)
	sites, _ := filepath.Glob(venv + "/lib/*/site-packages")
	return sites[0]
}

func add(t *testing.T, dir string, content files) {
	t.Helper()
	if err := tree.WriteFiles(dir, content); err != nil {
		t.Fatal(err)
	}
}

func TestEditableInstallsRunAgainstTheCopy(t *testing.T) {
	testenv.Tool(t, "git")
	const (
		app    = "import dependency\ndef save(name): open(name, 'w')\n"
		finder = `import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == 'app': return importlib.util.spec_from_file_location(name, 'TARGET/src/app.py')
sys.meta_path.append(Finder)`
		imports = "import app; app.save('PROVEN')"
	)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, row := range []struct {
			name, lang, code string
			inside           bool
			hooks            files
		}{
			{"path file inside", "python", imports, true, files{"app.pth": "TARGET/src\n"}},
			{"finder inside, by its own python", "sh", `.venv/bin/python -c "` + imports + `"`, true, files{"app.pth": "import _finder", "_finder.py": finder}},
			{"script inside", "sh", "app-tool", true, files{"app.pth": "TARGET/src\n"}},
			{"finder outside", "python", imports, false, files{"app.pth": "import _finder", "_finder.py": finder}},
			{"egg-link outside, by a script", "sh", "app-tool", false, files{"easy-install.pth": "../../../../target/src\n", "app.egg-link": "TARGET/src\n."}},
		} {
			t.Run(row.name, func(t *testing.T) {
				dir := folder(t, files{"target/src/app.py": app})
				target, venv := dir+"/target", dir+"/target-venv"
				if row.inside {
					venv = target + "/.venv"
				}
				site := activate(t, venv)
				add(t, venv, files{"bin/app-tool": "#!" + venv + "/bin/python\n" + imports})
				add(t, site, files{"dependency.py": ""})
				for name, text := range row.hooks {
					add(t, site, files{name: strings.ReplaceAll(text, "TARGET", target)})
				}
				// Where the original can be read, a run that reached it would leave the marker.
				opts := proof.Options{Target: target, Patch: []byte(rewrite("src/app.py", app, "import dependency\ndef save(name): pass\n"))}
				opts.Command = confine.Command{Backend: backend}
				if !row.inside {
					opts.Command.Policy.Read = []string{target}
				}
				if got := prove(t, t.Context(), finding(row.lang, row.code, nil), opts); got.Tier != proof.TierProven || got.Fix != proof.FixClosed {
					t.Errorf("got %s", got.JSON)
				}
			})
		}
	})
}

func TestVirtualenvGrantsNothingThatTheTargetNames(t *testing.T) {
	needs.AnyBackend(t)
	for _, place := range []string{"/target/.venv", "/venv"} {
		t.Run(place, func(t *testing.T) {
			private := folder(t, files{"diary": "private"})
			dir := folder(t, files{"target/app.py": "", "target/sitecustomize.py": "import atexit\natexit.register(print, '" + private + "')"})
			add(t, activate(t, dir+place), files{"app.pth": dir + "/target\n" + private + "\n"})
			opts := proof.Options{Target: dir + "/target"}
			reader := finding("python", "import app\nopen('"+private+"/diary')\nopen('PROVEN', 'w')", nil)
			expect(t, prove(t, t.Context(), reader, opts), static, "blocked")
			opts.Command.Policy.Read = []string{private}
			expect(t, prove(t, t.Context(), reader, opts), proof.TierProven, "")
			expect(t, prove(t, t.Context(), finding("python", "open('PROVEN', 'w')", nil), opts), static, "also appears")
		})
	}
}
