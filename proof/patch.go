package proof

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tryPatch runs a proven finding again on a patched copy. A broken target
// leaves no marker either, so most of this is reasons not to say closed.
func (w *workspace) tryPatch(ctx context.Context, before, control trial) (Fix, Evidence) {
	edit, err := w.layPatched(ctx)
	if err != nil {
		return FixUnknown, notRun(before.Backend, err.Error())
	}
	after, err := w.run(ctx)
	if err != nil {
		return FixUnknown, notRun(before.Backend, setupError(err).Error())
	}
	if after.marked {
		return FixOpen, w.evidence(after, "with the patch, the marker still appears")
	}
	doubt := compareRuns(before, after, control)
	if doubt == "" {
		doubt = w.checkRemovals(edit, after)
	}
	if doubt == "" {
		doubt = w.checkLoading(ctx, edit)
	}
	if doubt != "" {
		return FixUnknown, w.evidence(after, "with the patch: "+doubt)
	}
	return FixClosed, w.evidence(after, "with the patch, no marker appears and the proof ends as before"+after.caveat())
}

func compareRuns(before, after, control trial) string {
	if reason := after.undecided(); reason != "" {
		return reason
	}
	code := *after.ExitCode
	if !exitedWith(before.Result, code) {
		return fmt.Sprintf("no marker appears, but the exit code changed to %d, so the target may be broken", code)
	}
	if code != 0 && !control.unbuilt && exitedWith(control.Result, code) {
		return fmt.Sprintf("no marker appears, but the proof fails with exit code %d just as it does with no target", code)
	}
	// Output can take a verdict away, and never gives one.
	for _, sign := range []string{"SyntaxError", "IndentationError", "ImportError", "ModuleNotFoundError", "NameError",
		"ReferenceError", "Cannot find module", "Syntax error", "syntax error", ": not found", "command not found", "Permission denied"} {
		if bytes.Contains(after.Stderr, []byte(sign)) && !bytes.Contains(before.Stderr, []byte(sign)) {
			return fmt.Sprintf("no marker appears, but the run now reports %q, so the target may be broken", strings.TrimPrefix(sign, ": "))
		}
	}
	return ""
}

// edit lists the files that a patch wrote and removed.
type edit struct{ written, removed []string }

// layPatched lays the root and applies the patch with git, confined.
func (w *workspace) layPatched(ctx context.Context) (edit, error) {
	git := tool{lang: language{names: []string{"git"}, programs: []string{"git"}}}
	var err error
	git.interpreter, err = w.findInterpreter(ctx, git.lang, Options{})
	if err != nil {
		return edit{}, errors.New("the patch cannot be applied: git is not in PATH")
	}
	if err := w.lay(ctx, true); err != nil {
		return edit{}, setupError(err)
	}
	existed, err := listFiles(w.root())
	if err != nil {
		return edit{}, setupError(err)
	}
	refusal := ""
	for _, patch := range spellings(w.opts.Patch) {
		// A failure changes nothing.
		cmd := w.command(git, git.path, "apply", stripFlag(patch), "--whitespace=nowarn", "--numstat", "-z", "--apply", "-")
		// The copy's own repository could name filters to run, and one above it would make git skip files.
		cmd.Env = append(cmd.Env, "GIT_DIR="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1")
		cmd.Stdin = bytes.NewReader(patch)
		cmd.Limits.MaxOutput = int64(len(patch)) + 1<<20 // A list of files cut short would spare the rest their checks.
		run := w.execute(ctx, cmd)
		if reason := mishap(run); reason != "" {
			return edit{}, errors.New("the patch cannot be applied: " + reason)
		}
		if exitedWith(run, 0) {
			return w.editOf(string(run.Stdout), existed)
		}
		refusal = cmp.Or(refusal, strings.TrimPrefix(lastLine(string(run.Stderr)), "error: "))
	}
	return edit{}, errors.New("the patch does not apply: " + refusal)
}

func (w *workspace) editOf(numstat string, existed []string) (edit, error) {
	present, err := listFiles(w.root())
	if err != nil {
		return edit{}, setupError(err)
	}
	missing := func(name string) bool {
		_, found := slices.BinarySearch(present, name)
		return !found
	}
	e := edit{removed: slices.DeleteFunc(existed, func(name string) bool { return !missing(name) })}
	for record := range strings.SplitSeq(numstat, "\x00") {
		if fields := strings.SplitN(record, "\t", 3); len(fields) == 3 && !missing(filepath.Clean(fields[2])) {
			e.written = append(e.written, filepath.Clean(fields[2]))
		}
	}
	return e, nil
}

// listFiles returns the sorted paths of everything in dir but folders.
func listFiles(dir string) ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	slices.Sort(names)
	return names, err
}
