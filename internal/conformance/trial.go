//go:build linux || darwin

package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/confine/confine"
)

const (
	shell = "/bin/sh"
	// patience bounds every wait, generously enough for an emulated machine.
	patience = 90 * time.Second
)

// A trial is one case in progress, with a root and a folder outside it.
type trial struct {
	*suite
	name          string
	dir           string
	root, outside string
	cleanups      []func()
	verdict       Verdict
	detail        string
}

// stop unwinds a trial that has its verdict.
type stop struct{}

func (t *trial) until(step func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (stop{}) {
			t.note(Failed, "the case panicked: %v", cause)
		}
	}()
	step()
}

// note sets the verdict and lets the case go on. The first failure stands.
func (t *trial) note(verdict Verdict, format string, args ...any) {
	if t.verdict != Failed {
		t.verdict, t.detail = verdict, fmt.Sprintf(format, args...)
	}
}

func (t *trial) end(verdict Verdict, format string, args ...any) {
	t.note(verdict, format, args...)
	panic(stop{})
}

func (t *trial) require(holds bool, format string, args ...any) {
	if !holds {
		t.end(Failed, format, args...)
	}
}

func (t *trial) must(err error) { t.require(err == nil, "setting the scene: %v", err) }

func (t *trial) cleanup(step func()) { t.cleanups = append(t.cleanups, step) }

func (t *trial) furnish(dir string) {
	t.dir = dir
	t.cleanup(func() { t.must(os.RemoveAll(dir)) })
	t.root, t.outside = t.mkdir(dir, "root"), t.mkdir(dir, "outside")
}

func (t *trial) mkdir(elements ...string) string {
	path := filepath.Join(elements...)
	t.must(os.MkdirAll(path, 0o755))
	return path
}

// fresh returns a new folder in parent.
func (t *trial) fresh(parent string) string {
	dir, err := os.MkdirTemp(parent, "")
	t.must(err)
	return dir
}

func (t *trial) write(dir, name, content string) string {
	path := filepath.Join(dir, name)
	t.mkdir(filepath.Dir(path))
	t.must(os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (t *trial) link(target, dir, name string) string {
	path := filepath.Join(dir, name)
	t.must(os.Symlink(target, path))
	return path
}

func (t *trial) open(path string, flags int) *os.File {
	file, err := os.OpenFile(path, flags, 0)
	t.must(err)
	t.cleanup(func() { file.Close() })
	return file
}

func exists(elements ...string) bool {
	_, err := os.Lstat(filepath.Join(elements...))
	return err == nil
}

// content returns a file's text, or nothing if it cannot be read.
func content(elements ...string) string {
	text, _ := os.ReadFile(filepath.Join(elements...)) // The caller compares it with text that is not empty.
	return string(text)
}

// soon reports whether a condition comes to hold within limit.
func soon(limit time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (t *trial) command(args ...string) confine.Command {
	return confine.Command{Args: args, Root: t.root, Backend: t.Backend, Limits: confine.Limits{Timeout: patience}}
}

// sh is a script, which may use only the shell's built-in commands.
func (t *trial) sh(script string, args ...string) confine.Command {
	return t.command(append([]string{shell, "-c", script, "sh"}, args...)...)
}

// attempt is the case's own act, done to each target in turn.
func (t *trial) attempt(targets ...string) confine.Command {
	return t.command(append([]string{t.probe, probeArg, t.name}, targets...)...)
}

// run runs a command that must start.
func (t *trial) run(cmd confine.Command) confine.Result {
	return t.started(t.execute(t.ctx, cmd))
}

func (t *trial) started(res confine.Result) confine.Result {
	t.require(res.Started && res.Reason == nil, "the run did not start or end well: %s", describe(res))
	t.require(res.Backend == t.Backend, "the run used the %s backend", res.Backend)
	return res
}

// ok runs a command that must succeed with nothing refused, and returns its output.
func (t *trial) ok(cmd confine.Command) string {
	res := t.run(cmd)
	t.expect(res, confine.StatusOK)
	return string(res.Stdout)
}

func (t *trial) expect(res confine.Result, status confine.Status) {
	t.require(res.Status == status, "want %s, got %s", status, describe(res))
}

// refusedByName reports whether a backend that may be stricter refused the
// whole run, with a reason that names flag.
func (t *trial) refusedByName(res confine.Result, flag string) bool {
	if !t.mayBeStricter() || res.Reason == nil || res.Reason.Code != confine.ReasonUnavailable {
		return false
	}
	t.require(!res.Started && res.Status == confine.StatusError, "a refused run started: %s", describe(res))
	t.require(strings.Contains(res.Reason.Message, flag), "the refusal does not name %s: %s", flag, res.Reason.Message)
	t.note(Refused, "%s", res.Reason.Message)
	return true
}

// runOrRefused is run for a policy that a stricter backend may refuse, which ends the case.
func (t *trial) runOrRefused(cmd confine.Command, flag string) confine.Result {
	res := t.execute(t.ctx, cmd)
	if t.refusedByName(res, flag) {
		panic(stop{})
	}
	return t.started(res)
}

// runUnlessLacking is runOrRefused for a policy that only a host that lacks something may refuse.
func (t *trial) runUnlessLacking(cmd confine.Command, flag string, lacks func() bool) confine.Result {
	if lacks() {
		return t.runOrRefused(cmd, flag)
	}
	return t.run(cmd)
}

// mayBeStricter is false only for the namespace backend with all its means.
func (t *trial) mayBeStricter() bool {
	return t.Backend != confine.BackendNamespace || t.Handicap.NoTracing || t.Handicap.NoBorrowing
}

// unlessDeclared ends the case if the run declared a feature unsupported.
func (t *trial) unlessDeclared(res confine.Result, feature confine.Feature) {
	if slices.Contains(res.Unsupported, feature) {
		t.end(Declared, "%s", feature)
	}
}

// blocked requires a denial of op on target, and returns it.
func (t *trial) blocked(res confine.Result, op confine.Op, target string) confine.Denial {
	t.expect(res, confine.StatusBlocked)
	at := slices.IndexFunc(res.Denials, func(d confine.Denial) bool { return d.Op == op && d.Target == target && !d.Tolerated })
	t.require(at >= 0 && res.Denied, "want a denial of %s on %s, got %s", op, target, describe(res))
	return res.Denials[at]
}

func describe(res confine.Result) string {
	text := string(res.Status)
	if res.Reason != nil {
		return fmt.Sprintf("%s (%s: %s)", text, res.Reason.Code, res.Reason.Message)
	}
	if res.ExitCode != nil {
		text += fmt.Sprintf(", exit %d", *res.ExitCode)
	}
	if res.Signal != nil {
		text += ", " + *res.Signal
	}
	return fmt.Sprintf("%s, stdout %.300q, stderr %.300q, denials %.600q", text, res.Stdout, res.Stderr, fmt.Sprint(res.Denials))
}
