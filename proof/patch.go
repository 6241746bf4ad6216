package proof

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// edit lists the files that a patch wrote and removed.
type edit struct{ written, removed []string }

// layPatched lays the root and applies the patch with git, confined.
func (w *workspace) layPatched(ctx context.Context) (edit, error) {
	git, err := w.findGit(ctx)
	if err != nil {
		return edit{}, err
	}
	if err := w.lay(ctx, true); err != nil {
		return edit{}, setupError(err)
	}
	existed, err := w.files()
	if err != nil {
		return edit{}, setupError(err)
	}
	numstat, err := w.gitApply(ctx, git, "--apply")
	if err != nil {
		return edit{}, err
	}
	return w.editOf(numstat, existed)
}

func (w *workspace) findGit(ctx context.Context) (tool, error) {
	git := tool{lang: language{names: []string{"git"}, programs: []string{"git"}}}
	var err error
	git.interpreter, err = w.findInterpreter(ctx, git.lang, Options{})
	if err != nil {
		return git, errors.New("the patch cannot be applied: git is not in PATH")
	}
	return git, nil
}

// gitApply gives git the commits of a series one by one, and lists their files.
// Given all at once, it would rename a file as it was before the first.
func (w *workspace) gitApply(ctx context.Context, git tool, action string) (string, error) {
	var numstat strings.Builder
	for _, diff := range diffsIn(plain(w.opts.Patch)) {
		listed, err := w.gitApplyOne(ctx, git, action, diff)
		if err != nil {
			return "", err
		}
		numstat.WriteString(listed)
	}
	return numstat.String(), nil
}

func (w *workspace) gitApplyOne(ctx context.Context, git tool, action string, diff []byte) (string, error) {
	refusal := ""
	for _, patch := range spellings(diff) {
		// A failure changes nothing.
		cmd := w.command(git, git.path, "apply", stripFlag(patch), "--whitespace=nowarn", "--numstat", "-z", action, "-")
		// The copy's own repository could name filters to run, and one above it would make git skip files.
		cmd.Env = append(cmd.Env, "GIT_DIR="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1")
		cmd.Stdin = bytes.NewReader(patch)
		cmd.Limits.MaxOutput = int64(len(patch)) + 1<<20 // A list of files cut short would spare the rest their checks.
		run := w.execute(ctx, cmd)
		if reason := mishap(run); reason != "" {
			return "", errors.New("the patch cannot be applied: " + reason)
		}
		if exitedWith(run, 0) {
			return string(run.Stdout), nil
		}
		refusal = cmp.Or(refusal, refusalOf(run.Stderr))
	}
	return "", errors.New("the patch does not apply: " + refusal)
}

func (w *workspace) editOf(numstat string, existed []string) (edit, error) {
	present, err := w.files()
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
	slices.Sort(e.written)
	e.written = slices.Compact(e.written) // A series may write one file many times.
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
