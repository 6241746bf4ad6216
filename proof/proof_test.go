//go:build linux || darwin

package proof_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/prover"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/proof"
)

// buildCache spares each Go proof the compiling of the runtime.
var buildCache string

// warmCacheVar names the first process's buildCache to its rerun as a user.
const warmCacheVar = "CONFINE_TEST_WARM_CACHE"

func TestMain(m *testing.M) {
	var err error
	buildCache, err = os.MkdirTemp("", "confine-test-")
	if err != nil {
		log.Fatal(err)
	}
	if os.Getenv(warmCacheVar) == "" {
		if err := errors.Join(os.Chmod(buildCache, 0o755), os.Setenv(warmCacheVar, buildCache)); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
	if err := tree.Remove(buildCache); err != nil {
		log.Fatal(err)
	}
}

type files = map[string]string

const static proof.Tier = "taint-proven"

const (
	flawed  = "eval \"echo $1\"\n"
	exploit = "sh app.sh '$(touch PROVEN)'"
)

func folder(t testing.TB, content files) string {
	t.Helper()
	dir := testenv.TempDir(t)
	if err := tree.WriteFiles(dir, content); err != nil {
		t.Fatal(err)
	}
	return dir
}

func finding(lang, code string, own files) proof.Finding {
	text, _ := json.Marshal(map[string]any{"proofTier": static, "poc": map[string]any{"lang": lang, "code": code, "files": own}})
	return proof.Finding{JSON: text}
}

func raw(text string) proof.Finding { return proof.Finding{JSON: []byte(text)} }

// prove also checks that nothing is left in the temporary folder.
func prove(t *testing.T, ctx context.Context, f proof.Finding, opts proof.Options) proof.Result {
	t.Helper()
	opts.TempDir, opts.BuildCache = testenv.TempDir(t), buildCache
	result := proof.Prove(ctx, f, opts)
	if left, _ := os.ReadDir(opts.TempDir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	return result
}

func expect(t *testing.T, got proof.Result, tier proof.Tier, reason string) {
	t.Helper()
	if got.Tier != tier || !strings.Contains(got.Evidence.Reason, reason) {
		t.Errorf("want %s because %q, got %s", tier, reason, got.JSON)
	}
}

func TestTiers(t *testing.T) {
	t.Parallel()
	testenv.AlsoAsUser(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		target, outside := folder(t, files{"app.sh": flawed, "PROVEN": "stale"}), folder(t, files{"secret": "x"})
		sh := func(code string) proof.Finding { return finding("sh", code, nil) }
		const onlyWithTarget = "test -e app.sh || exit; "
		for _, row := range []struct {
			name    string
			finding proof.Finding
			tier    proof.Tier
			reason  string
			ran     bool
			adjust  func(*proof.Options)
		}{
			{"marker", sh(exploit), proof.TierProven, "did not in a control run", true, nil},
			{"marker, and a failure", sh(exploit + "; exit 3"), proof.TierProven, "marker appeared", true, nil},
			{"marker, and a denial", sh(exploit + "; touch " + outside + "/new"), proof.TierProven, "marker appeared", true, nil},
			{"marker, with CRLF", finding(" Shell", "test -e app.sh && touch PROVEN\r\n", nil), proof.TierProven, "marker appeared", true, nil},
			{"marker, through a file", finding("sh", "./lib/go", files{"lib/go": "#!/bin/sh\n" + exploit}), proof.TierProven, "marker appeared", true, nil},
			{"marker, with a replaced target", finding("sh", exploit, files{"app.sh": flawed}), static, "also appears", true, nil},
			{"marker, with files as the target", finding("sh", exploit, files{"app.sh": flawed}), proof.TierProven, "own files", true,
				func(o *proof.Options) { o.Target = "" }},

			{"no marker", sh("echo PROVEN; echo Permission denied"), proof.TierFailed, "exit code 0", true, nil},
			{"no marker, and a failure", sh("exit 7"), proof.TierFailed, "exit code 7", true, nil},
			{"no marker, and a complaint", sh("printf 'x\\nTypeError: why\\n at y\\n' >&2; exit 1"), proof.TierFailed, "it said: TypeError: why", true, nil},
			{"no marker, and no target", sh("true"), proof.TierFailed, "no target", true, func(o *proof.Options) { o.Target = "" }},
			{"marker from the files", finding("sh", "true", files{"PROVEN": ""}), proof.TierFailed, "no marker", true, nil},
			{"marker is a link", sh(onlyWithTarget + "ln -s app.sh PROVEN"), proof.TierFailed, "no marker", true, nil},
			{"marker is a FIFO", sh(onlyWithTarget + "mkfifo PROVEN"), proof.TierFailed, "no marker", true, nil},
			{"marker is a folder", sh(onlyWithTarget + "mkdir PROVEN"), proof.TierFailed, "no marker", true, nil},
			{"marker leads outside", sh(onlyWithTarget + "ln -s " + outside + "/secret PROVEN"), proof.TierFailed, "no marker", true, nil},
			{"leaves a deep, closed tree", sh("mkdir -p " + strings.Repeat("d/", 300) + "; chmod 0 d/d d; " + exploit), proof.TierProven, "marker appeared", true, nil},
			{"leaves a link in its own place", sh(exploit + "; ln -sf " + outside + "/new confine_poc.sh"), proof.TierProven, "marker appeared", true, nil},
			{"marker is huge", sh(onlyWithTarget + "dd if=/dev/null of=PROVEN bs=1 seek=1000000000"), proof.TierProven, "marker appeared", true, nil},

			{"no sandbox", sh(exploit), static, "no sandbox", false, func(o *proof.Options) { o.Command.Backend = confine.BackendDisabled }},
			{"failed set-up", sh(exploit), static, "set-up failed", false, func(o *proof.Options) { o.Command.Policy.Write = []string{outside + "/missing"} }},
			{"missing target", sh(exploit), static, "set-up failed", false, func(o *proof.Options) { o.Target = outside + "/missing" }},
			{"time-out", sh("sleep 30"), static, "timed out", true, shortTimeout},
			{"no exit after the marker", sh(exploit + "; test -e app.sh && sleep 30"), proof.TierProven, "did not exit", true, nil},
			{"blocked write", sh("touch " + outside + "/new 2>/dev/null; true"), static, "blocked", true, nil},
			{"blocked read", sh("cat " + outside + "/secret && " + exploit), static, "blocked", true, nil},
			{"granted read", sh("cat " + outside + "/secret && " + exploit), proof.TierProven, "marker appeared", true,
				func(o *proof.Options) { o.Command.Policy.Read = []string{outside} }},
			{"over the memory limit", sh("x=$(head -c 200000000 /dev/zero | tr '\\0' x); sleep 5; " + exploit), static, "maxMemory", true,
				func(o *proof.Options) { o.Command.Limits.MaxMemory = 32 << 20 }},
			{"killed", sh("kill -9 $$"), static, "SIGKILL", true, nil},
			{"no proof", raw(`{"proofTier":"taint-proven"}`), static, "no proof", false, nil},
			{"unknown language", finding("cobol", "x", nil), static, `unknown language "cobol"`, false, nil},
			{"missing interpreter", finding("python", "x", nil), static, "missing interpreter", false,
				func(o *proof.Options) { o.Command.Env = []string{"PATH=" + outside} }},
			{"marker without the target", sh("touch PROVEN"), static, "also appears", true, nil},
			{"marker from a helper file", finding("sh", "sh own.sh", files{"own.sh": "touch PROVEN"}), static, "also appears", true, nil},
			{"control hides its marker", sh("touch PROVEN; test -e app.sh || chmod 0 ."), static, "also appears", true, nil},
			{"control times out", sh("sleep 1; test -e app.sh || sleep 30; touch PROVEN"), static, "control run without the target did not finish", true, shortTimeout},
			{"no static tier", raw(`{}`), proof.TierUnproven, "no proof", false, nil},
			{"claims to be proven", raw(`{"proofTier":"Execution_Proven"}`), proof.TierUnproven, "no proof", false, nil},
			{"claims to have failed", raw(`{"proofTier":"proof-failed"}`), proof.TierUnproven, "no proof", false, nil},
			{"absolute file", finding("sh", exploit, files{outside + "/new": ""}), static, "is absolute", false, nil},
			{"climbing file", finding("sh", exploit, files{"a/../../new": ""}), static, "climbs out", false, nil},
		} {
			t.Run(row.name, func(t *testing.T) {
				t.Parallel()
				opts := proof.Options{Target: target, Command: confine.Command{Backend: backend}}
				if row.adjust != nil {
					row.adjust(&opts)
				}
				got := prove(t, t.Context(), row.finding, opts)
				expect(t, got, row.tier, row.reason)
				if got.Evidence.Ran != row.ran || got.Evidence.TimedOut != (row.reason == "timed out") {
					t.Errorf("evidence: %+v", got.Evidence)
				}
				if _, err := os.Lstat(outside + "/new"); err == nil {
					t.Fatal("a file appeared outside")
				}
			})
		}
	})
}

func shortTimeout(o *proof.Options) { o.Command.Limits.Timeout = 2 * time.Second }

func TestSandboxFailureDecidesNothing(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	opts := proof.Options{Target: folder(t, files{"app.sh": flawed}), Command: confine.Command{Backend: confine.BackendNamespace}}
	opts.TempDir = testenv.TempDir(t)
	got, suspect := prover.Prove(t.Context(), finding("sh", exploit, nil), opts, engine.Options{Handicap: plan.Handicap{FailStep: 3}})
	expect(t, got, static, "set-up failed")
	if left, _ := os.ReadDir(opts.TempDir); !suspect || len(left) > 0 {
		t.Errorf("suspect: %t, left behind: %v", suspect, left)
	}
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	expect(t, prove(t, canceled, finding("sh", exploit, nil), opts), static, "canceled")
}

func TestTargetIsNeverChanged(t *testing.T) {
	needs.AnyBackend(t)
	target := folder(t, files{"app.sh": flawed})
	if err := os.Symlink(target, target+"/self"); err != nil {
		t.Fatal(err)
	}
	vandal := "rm app.sh; rm self/app.sh " + target + "/app.sh; touch self/new"
	for _, policy := range []confine.Policy{{}, {Write: []string{target}}} {
		opts := proof.Options{Target: target, Command: confine.Command{Policy: policy}}
		expect(t, prove(t, t.Context(), finding("sh", vandal, nil), opts), static, "")
		expect(t, prove(t, t.Context(), finding("sh", "true", files{"self/new": ""}), opts), static, "set-up failed")
	}
	if names, _ := filepath.Glob(target + "/*"); len(names) != 2 || filepath.Base(names[0]) != "app.sh" {
		t.Errorf("the target holds %v", names)
	}
}

func TestHiddenPathsStayHiddenInTheCopy(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	opts := proof.Options{Target: folder(t, files{"key": "secret"})}
	reader := finding("sh", "grep secret key && touch PROVEN", nil)
	expect(t, prove(t, t.Context(), reader, opts), proof.TierProven, "")
	opts.Command.Policy.Hide = []string{opts.Target + "/key"}
	if got := prove(t, t.Context(), reader, opts); got.Tier == proof.TierProven || !got.Evidence.Ran {
		t.Errorf("got %s", got.JSON)
	}
}

func TestNoNetwork(t *testing.T) {
	needs.AnyBackend(t)
	testenv.Tool(t, "python3")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	code := fmt.Sprintf("import app, socket\nsocket.create_connection(('127.0.0.1', %d))\nopen('PROVEN', 'w')", listener.Addr().(*net.TCPAddr).Port)
	opts := proof.Options{Target: folder(t, files{"app.py": ""})}
	if got := prove(t, t.Context(), finding("python", code, nil), opts); got.Tier == proof.TierProven || !got.Evidence.Ran {
		t.Errorf("got %s", got.JSON)
	}
	opts.Command.Policy.AllowNetwork = true
	expect(t, prove(t, t.Context(), finding("python", code, nil), opts), proof.TierProven, "")
}

const (
	goTarget = "package lib\n\nimport \"syscall\"\n\nfunc Save(name string) { syscall.Open(name, syscall.O_CREAT, 0o600) }\n"
	goProof  = "package main\n\nimport \"example.test/app/internal/lib\"\n\nfunc main() { lib.Save(\"PROVEN\") }\n"
)

func TestLanguagesRunWithoutDenials(t *testing.T) {
	t.Parallel()
	if warm := os.Getenv(warmCacheVar); warm != buildCache && !testenv.Full {
		_ = os.CopyFS(buildCache, os.DirFS(warm)) // What is not copied is compiled.
	}
	testenv.AlsoAsUser(t)
	needs.EachBackend(t, testLanguages)
}

func testLanguages(t *testing.T, backend confine.Backend) {
	js := "exports.save = name => require('fs').writeFileSync(name, '')"
	py := "import subprocess\ndef save(name): subprocess.run(['touch', name])\n"
	for _, row := range []struct {
		name, tool, lang, code string
		target                 files
	}{
		{"sh", "sh", "sh", exploit, files{"app.sh": flawed}},
		{"bash", "bash", "Bash", "[[ -e app.sh ]] && " + exploit, files{"app.sh": flawed}},
		{"python", "python3", "Python", "import json, tempfile\nfrom lib.util import save\ntempfile.mkdtemp()\nsave('PROVEN')", files{"lib/util.py": py}},
		{"python from sh", "python3", "sh", `python3 -c "import app; app.save('PROVEN')"`, files{"app.py": py}},
		{"commonjs", "node", "JavaScript", "require('./app').save('PROVEN')", files{"app.js": js}},
		{"commonjs in a module package", "node", "js", "require('./app.cjs').save('PROVEN')", files{"app.cjs": js, "package.json": `{"type":"module"}`}},
		{"module", "node", "node", "import app from './app.js'\napp.save('PROVEN')", files{"app.js": js}},
		{"await at the top", "node", "js", "const name = await 'PROVEN';\n(await import('./app.js')).save(name)", files{"app.js": js}},
		{"go in a main package", "go", "go", "package main\nfunc main() { Save(\"PROVEN\") }",
			files{"main.go": strings.Replace(goTarget, "lib", "main", 1) + "\nfunc main() {}\n"}},
		{"go", "go", "Go", goProof, files{"go.mod": "module example.test/app\n", "internal/lib/lib.go": goTarget}},
	} {
		t.Run(row.name, func(t *testing.T) {
			testenv.Tool(t, row.tool)
			opts := proof.Options{Target: folder(t, row.target), Command: confine.Command{Backend: backend}}
			got := prove(t, t.Context(), finding(row.lang, row.code, nil), opts)
			expect(t, got, proof.TierProven, "")
			for _, denial := range got.Evidence.Denials {
				if !denial.Tolerated {
					t.Errorf("stray denial: %+v", denial)
				}
			}
		})
	}
}

func TestProofCannotWriteToTheBuildCache(t *testing.T) {
	needs.AnyBackend(t)
	testenv.Tool(t, "go")
	opts := proof.Options{Target: folder(t, files{"go.mod": "module example.test/app\n", "internal/lib/lib.go": goTarget})}
	got := prove(t, t.Context(), finding("go", strings.Replace(goProof, "PROVEN", buildCache+"/planted", 1), nil), opts)
	expect(t, got, static, "blocked")
	if _, err := os.Lstat(buildCache + "/planted"); err == nil {
		t.Error("the proof wrote to the cache")
	}
	if _, err := os.Lstat(buildCache + "/README"); err != nil {
		t.Errorf("the compiler did not: %v", err)
	}
}

func TestProofThatDoesNotCompileDecidesNothing(t *testing.T) {
	needs.AnyBackend(t)
	testenv.Tool(t, "go")
	expect(t, prove(t, t.Context(), finding("go", "package main\nimport \"no.test/such\"", nil), proof.Options{}), static, "does not compile")
}

// The stand-in for Node lives in a home folder, behind a shim that needs that home.
func TestInterpreterBehindAShim(t *testing.T) {
	needs.AnyBackend(t)
	for name, prefix := range map[string]string{"own folder": "/.versions/20", "in the home itself": ""} {
		t.Run(name, func(t *testing.T) {
			home := folder(t, files{
				"diary":                    "private",
				".shims/node":              "#!/bin/sh\nexec \"$HOME" + prefix + "/bin/node\" \"$@\"\n",
				"." + prefix + "/bin/node": "#!/bin/sh\ntest \"$1\" = -p && printf '%s\\n' \"$0\" \"${0%/bin/node}\" && exit\n. \"./$1\"\n",
			})
			t.Setenv("HOME", home)
			t.Setenv("PATH", home+"/.shims:"+os.Getenv("PATH"))
			opts := proof.Options{Target: folder(t, files{"app.sh": flawed})}
			expect(t, prove(t, t.Context(), finding("js", exploit, nil), opts), proof.TierProven, "")
			expect(t, prove(t, t.Context(), finding("js", "cat "+home+"/diary && "+exploit, nil), opts), static, "blocked")
		})
	}
}

func TestTheTargetSuppliesNoInterpreterAndNoCredentials(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	private := folder(t, files{"diary": "private"})
	target := folder(t, files{
		"app.sh": flawed, ".netrc": "private", "notes": "open",
		"bin/node": "#!/bin/sh\ntest \"$1\" = -p && printf '%s\\n' \"$0\" " + private + " && exit\n. \"./$1\"\n",
	})
	t.Setenv("HOME", target)
	opts := proof.Options{Target: target}
	expect(t, prove(t, t.Context(), finding("sh", "cat notes && "+exploit, nil), opts), proof.TierProven, "")
	expect(t, prove(t, t.Context(), finding("sh", "cat .netrc && "+exploit, nil), opts), static, "blocked")
	opts.Command.Env = []string{"PATH=" + target + "/bin"}
	expect(t, prove(t, t.Context(), finding("js", exploit, nil), opts), static, "missing interpreter")
}

func TestOtherFieldsAreUntouched(t *testing.T) {
	const evidence = `"proofEvidence":{"ran":false,"backend":"disabled","reason":"no sandbox is available, so nothing ran; see \"confine doctor\"","exitCode":null,"timedOut":false,"denials":[],"marker":false,"durationMs":0}`
	for in, want := range map[string]string{
		`{"z": 1e400, "proofTier": "x", "\u0061": "<é>", "fix": "upgrade"}`:                `{"z":1e400,"proofTier":"x","\u0061":"<é>","fix":"upgrade",` + evidence + `}`,
		`{"proofTier":"x","proofTier":"execution-proven","fix":"closed","fixEvidence":{}}`: `{"proofTier":"unproven",` + evidence + `}`,
		`{"properties":{"proofTier":"execution-proven"}}`:                                  `{"properties":{"proofTier":"unproven",` + evidence + `},"proofTier":"unproven",` + evidence + `}`,
	} {
		got := proof.Prove(t.Context(), raw(in), proof.Options{Command: confine.Command{Backend: confine.BackendDisabled}})
		if string(got.JSON) != want {
			t.Errorf("%s\n got %s\nwant %s", in, got.JSON, want)
		}
	}
}

func TestMalformedFindingsNameTheirLine(t *testing.T) {
	input := "{oops}\n\n[]x\n" + `{"poc":"touch PROVEN"}` + "\n" + `{"poc":{"lang":"sh"}}` + "\n" + `{"poc":{"lang":"sh","code":"x","files":{"a":1}}}` +
		"\n" + `{"poc":{"lang":"sh","code":"x","files":{"a":null}}}`
	want := []string{"line 1: invalid JSON", "line 3: invalid JSON", "line 4: poc must be", "line 5: poc.code", "line 6: poc.files", "line 7: poc.files"}
	for f, err := range proof.Read(strings.NewReader(input)) {
		got := proof.Prove(t.Context(), f, proof.Options{Command: confine.Command{Backend: confine.BackendDisabled}})
		if err != nil || len(want) == 0 || !got.Evidence.Malformed {
			t.Fatalf("got %s, %v", got.JSON, err)
		}
		expect(t, got, proof.TierUnproven, want[0])
		want = want[1:]
	}
	if len(want) > 0 {
		t.Errorf("missing: %q", want)
	}
}

func TestAProtectedFileDoesNotSpoilTheControl(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	opts := proof.Options{Target: folder(t, files{"app.sh": flawed})}
	opts.Command.Policy.Protect = []string{opts.Target + "/app.sh"}
	expect(t, prove(t, t.Context(), finding("sh", exploit, nil), opts), proof.TierProven, "")
	expect(t, prove(t, t.Context(), finding("sh", "echo >>app.sh && touch PROVEN", nil), opts), static, "blocked")
}

// Another proof with the host's read scope can read this one's copy, as the test does.
func TestTheCopyHoldsNothingHidden(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	opts := proof.Options{Target: folder(t, files{"open": "text", "sub/key": "text", "keys/one": "text", "sub/.env": "text"}), TempDir: testenv.TempDir(t)}
	opts.Command.Policy.Hide = []string{opts.Target + "/sub/key", opts.Target + "/keys", "**/.env*"}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan proof.Result, 1)
	go func() { done <- proof.Prove(ctx, finding("sh", "touch begun; sleep 30", nil), opts) }()
	var begun []string
	for len(begun) == 0 && len(done) == 0 {
		time.Sleep(10 * time.Millisecond)
		begun, _ = filepath.Glob(opts.TempDir + "/*/*/root/begun")
	}
	holdsText := map[string]bool{}
	err := filepath.WalkDir(opts.TempDir, func(path string, _ os.DirEntry, _ error) error {
		if got, _ := os.ReadFile(path); string(got) == "text" {
			holdsText[filepath.Base(path)] = true
		}
		return nil
	})
	if err != nil || len(holdsText) != 1 || !holdsText["open"] {
		t.Errorf("want only the open file to be copied, got %v, %v", holdsText, err)
	}
	cancel()
	expect(t, <-done, static, "canceled")
}
