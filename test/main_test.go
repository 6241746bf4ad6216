//go:build linux

package test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 3 && os.Args[1] == restrictArg {
		enterHost(hostKind(os.Args[2]), os.Args[3:])
	}
	os.Exit(m.Run())
}

// A project is a folder in which a user runs the command.
type project struct {
	*testing.T
	binary, dir string
	backend     confine.Backend
	env         []string
}

// everywhere runs test in a new project on each backend, as root and as a user.
func everywhere(t *testing.T, test func(p project)) {
	t.Parallel()
	binary := testenv.Binary(t)
	testenv.AlsoAsUser(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		test(project{t, binary, testenv.TempDir(t), backend, os.Environ()})
	})
}

func (p project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p project) copyIn(fixture string) {
	p.Helper()
	p.must(os.CopyFS(p.dir, os.DirFS(filepath.Join("testdata", fixture))))
}

func (p project) write(path, text string) string {
	p.Helper()
	p.must(os.MkdirAll(filepath.Dir(path), 0o755))
	p.must(os.WriteFile(path, []byte(text), 0o644))
	return path
}

func (p project) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

// plain runs a program unconfined, which must succeed.
func (p project) plain(args ...string) string {
	p.Helper()
	cmd := p.command(args...)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%q: %v\n%s%s", args, err, out, &complaints)
	}
	return string(out)
}

func (p project) confined(args ...string) *exec.Cmd {
	return p.command(append([]string{p.binary, "run", "--backend", string(p.backend)}, args...)...)
}

func (p project) run(args ...string) (res confine.Result) {
	p.Helper()
	decode(p.T, p.confined(append([]string{"--json"}, args...)...), &res)
	return res
}

// ok runs a command that must succeed with nothing refused, and returns its output.
func (p project) ok(args ...string) string {
	p.Helper()
	res := p.run(args...)
	if res.Status != confine.StatusOK {
		p.Fatalf("%q: %s", args, show(res))
	}
	return string(res.Stdout)
}

// decode reads what a command prints as JSON, and returns its exit status.
func decode(t *testing.T, cmd *exec.Cmd, into any) int {
	t.Helper()
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	if err := json.Unmarshal(out, into); err != nil {
		t.Fatalf("%q: %v\n%s%s", cmd.Args, err, out, &complaints)
	}
	return cmd.ProcessState.ExitCode()
}

func show(res confine.Result) []byte {
	text, _ := json.MarshalIndent(res, "", " ") // A Result always marshals.
	return text
}

func exists(elements ...string) bool {
	_, err := os.Lstat(filepath.Join(elements...))
	return err == nil
}
