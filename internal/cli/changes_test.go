//go:build linux || darwin

package cli_test

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestChangesFromRunToDiscard(t *testing.T) {
	needs.AnyBackend(t)
	root, dir := testenv.TempDir(t), testenv.TempDir(t)+"/changes"
	step := func(wantStatus int, wantText string, args ...string) {
		t.Helper()
		if out, errs, status := invoke(t, "", args...); status != wantStatus || !strings.Contains(out+errs, wantText) {
			t.Fatalf("%q: exit %d\n%s%s", args, status, out, errs)
		}
	}
	step(0, "", "run", "--root", root, "--overlay", dir, "--", "sh", "-c", "echo hello >.envrc")
	step(0, "+hello\n", "changes", "show", dir)
	step(0, "added         .envrc (warning: ", "changes", "show", "--summary", dir)
	step(0, `{"path":".envrc","kind":"added","warning":`, "changes", "show", "--json", dir)
	if err := os.Mkdir(root+"/.envrc", 0o700); err != nil {
		t.Fatal(err)
	}
	step(1, "has changed since the run", "changes", "apply", dir)
	if err := os.Remove(root + "/.envrc"); err != nil {
		t.Fatal(err)
	}
	step(0, "shell start-up file", "changes", "apply", dir)
	step(125, "not an overlay", "changes", "discard", root)
	step(0, "", "changes", "discard", dir)
	step(125, "does not exist", "changes", "show", dir)
	step(125, "unknown command", "changes", "aply", dir)
	if text, err := os.ReadFile(root + "/.envrc"); string(text) != "hello\n" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestChangesSurviveAKilledRun(t *testing.T) {
	needs.AnyBackend(t)
	root, dir := testenv.TempDir(t), testenv.TempDir(t)
	cmd := exec.Command(testenv.Binary(t), "run", "--root", root, "--overlay", dir, "--", "sh", "-c", "echo hello >new; echo; sleep 30")
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(stdout).ReadByte()
	}
	if err != nil {
		t.Fatal(err)
	}
	_ = cmd.Process.Kill() // The overlay stays locked if this fails.
	_ = cmd.Wait()
	_, errs, status := invoke(t, "", "changes", "apply", dir)
	for tries := 0; strings.Contains(errs, "in use") && tries < 50; tries++ {
		time.Sleep(100 * time.Millisecond)
		_, errs, status = invoke(t, "", "changes", "apply", dir)
	}
	if text, _ := os.ReadFile(root + "/new"); status != 0 || string(text) != "hello\n" {
		t.Errorf("exit %d, %q\n%s", status, text, errs)
	}
}
