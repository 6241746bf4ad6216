//go:build linux || darwin

package proof_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/proof"
)

// rewrite is a patch that replaces the whole of a file.
func rewrite(name, before, after string) string {
	signed := func(sign, text string) string {
		return sign + strings.Join(slices.Collect(strings.Lines(text)), sign)
	}
	if before == "" {
		return fmt.Sprintf("--- /dev/null\n+++ b/%s\n@@ -0,0 +1,%d @@\n%s", name, strings.Count(after, "\n"), signed("+", after))
	}
	if after == "" {
		return fmt.Sprintf("--- a/%s\n+++ /dev/null\n@@ -1,%d +0,0 @@\n%s", name, strings.Count(before, "\n"), signed("-", before))
	}
	return fmt.Sprintf("--- a/%s\n+++ b/%[1]s\n@@ -1,%d +1,%d @@\n%s%s",
		name, strings.Count(before, "\n"), strings.Count(after, "\n"), signed("-", before), signed("+", after))
}

func TestPatch(t *testing.T) {
	t.Parallel()
	testenv.AlsoAsUser(t)
	needs.EachBackend(t, testPatch)
}

func testPatch(t *testing.T, backend confine.Backend) {
	testenv.Tool(t, "git")
	const (
		py      = "import os\ndef run(x): os.system('echo ' + x)\n"
		pyProof = "import app\napp.run('; touch PROVEN')"
		pyQuiet = "try:\n  import app\n  app.run('; touch PROVEN')\nexcept BaseException: pass"
		js      = "exports.run = x => eval(x)\n"
		jsQuiet = `try { require('./app').run("require('fs').writeFileSync('PROVEN', '')") } catch {}`
		shQuiet = exploit + " 2>/dev/null; true"
		mended  = "echo \"$1\"\n"
	)
	outside := folder(t, files{"file": "old\n"})
	target := folder(t, files{"app.sh": flawed, "lib/app.sh": flawed, "app.py": py, "app.js": js, "dos.py": strings.ReplaceAll(py, "\n", "\r\n"),
		"README": "a\n", ".git/HEAD": "junk"})
	fix := rewrite("app.sh", flawed, mended)
	for _, row := range []struct {
		name, lang, code, patch string
		fix                     proof.Fix
		reason                  string
	}{
		{"mends", "sh", exploit, fix, proof.FixClosed, ""},
		{"saved on Windows", "sh", exploit, "\ufeff" + strings.ReplaceAll(fix, "\n", "\r\n"), proof.FixClosed, ""},
		{"no last newline", "sh", exploit, strings.TrimSpace(fix), proof.FixClosed, ""},
		{"bare paths", "sh", "sh lib/app.sh '$(touch PROVEN)'", strings.NewReplacer(" a/", " ", " b/", " ").Replace(rewrite("lib/app.sh", flawed, mended)), proof.FixClosed, ""},
		{"bare path of a missing file", "sh", exploit, strings.NewReplacer(" a/", " other/", " b/", " other/").Replace(fix), proof.FixUnknown, "does not apply"},
		{"bare name", "sh", exploit, strings.NewReplacer(" a/app.sh", " app.sh.orig", " b/", " ").Replace(fix), proof.FixClosed, ""},
		{"from two folders", "sh", exploit, strings.NewReplacer(" a/", " old/", " b/", " new/").Replace(fix), proof.FixClosed, ""},
		{"mends python", "python", pyProof, rewrite("app.py", py, "def run(x): print(x)\n"), proof.FixClosed, ""},
		{"mends a file saved on Windows", "python", strings.ReplaceAll(pyProof, "app", "dos"), rewrite("dos.py", py, "def run(x): print(x)\n"), proof.FixClosed, ""},
		{"mends js", "js", jsQuiet, rewrite("app.js", js, "exports.run = x => JSON.parse(x)\n"), proof.FixClosed, ""},
		{"misses", "sh", exploit, rewrite("README", "a\n", "b\n"), proof.FixOpen, ""},
		{"does not apply", "sh", exploit, rewrite("app.sh", "other\n", mended), proof.FixUnknown, "does not apply"},
		{"is empty", "sh", exploit, "", proof.FixUnknown, "does not apply"},
		{"climbs out", "sh", exploit, fix + rewrite("../../../.."+outside+"/file", "old\n", "new\n"), proof.FixUnknown, "does not apply"},
		{"changes the exit code", "sh", exploit, rewrite("app.sh", flawed, "exit 9\n"), proof.FixUnknown, "exit code changed"},
		{"is blocked", "sh", shQuiet, rewrite("app.sh", flawed, "echo new >"+outside+"/file\n"), proof.FixUnknown, "blocked"},
		{"breaks sh quietly", "sh", shQuiet, rewrite("app.sh", flawed, "if (\n"), proof.FixUnknown, "no longer loads"},
		{"mends in a new file", "sh", shQuiet, rewrite("app.sh", flawed, ". ./new.sh\n") + rewrite("new.sh", "", mended), proof.FixClosed, ""},
		{"adds a broken file", "sh", shQuiet, rewrite("app.sh", flawed, ". ./new.sh\n") + rewrite("new.sh", "", "if (\n"), proof.FixUnknown, "does not load"},
		{"calls what is missing", "sh", exploit + "; true", rewrite("app.sh", flawed, "no_such_program\n"), proof.FixUnknown, "not found"},
		{"deletes the target", "sh", shQuiet, rewrite("app.sh", flawed, ""), proof.FixUnknown, "is gone"},
		{"breaks python", "python", pyProof, rewrite("app.py", py, "def (\n"), proof.FixUnknown, "exit code changed"},
		{"breaks a proof that failed anyway", "python", pyProof + "\n1/0", rewrite("app.py", py, "x = 1\n"), proof.FixUnknown, "just as it does with no target"},
		{"breaks python quietly", "python", pyQuiet, rewrite("app.py", py, "def (\n"), proof.FixUnknown, "no longer loads"},
		{"breaks an import quietly", "python", pyQuiet, rewrite("app.py", py, "import no_such\n"+py), proof.FixUnknown, "no longer loads"},
		{"exits on loading", "python", pyProof, rewrite("app.py", py, "raise SystemExit\n"+py), proof.FixUnknown, "no longer loads"},
		{"breaks js quietly", "js", jsQuiet, rewrite("app.js", js, "throw new Error('x')\n"+js), proof.FixUnknown, "no longer loads"},
	} {
		t.Run(row.name, func(t *testing.T) {
			testenv.Tool(t, map[string]string{"sh": "sh", "python": "python3", "js": "node"}[row.lang])
			got := prove(t, t.Context(), finding(row.lang, row.code, nil), proof.Options{Target: target, Patch: []byte(row.patch), Command: confine.Command{Backend: backend}})
			if got.Tier != proof.TierProven || got.Fix != row.fix || !strings.Contains(got.FixEvidence.Reason, row.reason) {
				t.Errorf("want %s because %q, got %s", row.fix, row.reason, got.JSON)
			}
		})
	}
	for path, want := range map[string]string{outside + "/file": "old\n", target + "/app.sh": flawed} {
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s now holds %q", path, got)
		}
	}
	if got := prove(t, t.Context(), finding("sh", "true", nil), proof.Options{Target: target, Patch: []byte(fix)}); got.Fix != "" {
		t.Errorf("an unproven finding has a fix: %s", got.JSON)
	}
}

func TestPatchOfGo(t *testing.T) {
	needs.AnyBackend(t)
	testenv.Tool(t, "git")
	testenv.Tool(t, "go")
	const name = "internal/lib/lib.go"
	opts := proof.Options{Target: folder(t, files{"go.mod": "module example.test/app\n", name: goTarget})}
	for after, want := range map[string]proof.Fix{"package lib\n\nfunc Save(string) {}\n": proof.FixClosed, "package lib\n": proof.FixUnknown} {
		opts.Patch = []byte(rewrite(name, goTarget, after))
		if got := prove(t, t.Context(), finding("go", goProof, nil), opts); got.Fix != want {
			t.Errorf("want %s, got %s", want, got.JSON)
		}
	}
}
