package proof

import (
	"bytes"
	"context"
	"errors"
	"os"
)

// CheckPatch says why opts.Patch cannot be applied to a copy of opts.Target, or
// why that could not be tried. It runs no proof. With no target each finding
// brings its own, so only the form of the patch is checked.
func CheckPatch(ctx context.Context, opts Options) error {
	w := &workspace{opts: opts, poc: concept{lang: "sh"}}
	return faithfully(w, func() error { return w.checkPatch(ctx) })
}

func (w *workspace) checkPatch(ctx context.Context) error {
	if err := w.open(ctx); err != nil {
		return err
	}
	defer w.close()
	if w.target == "" {
		return w.parsePatch(ctx)
	}
	_, err := w.layPatched(ctx)
	return err
}

// parsePatch has git read the patch, and apply it to nothing.
func (w *workspace) parsePatch(ctx context.Context) error {
	git := tool{lang: language{names: []string{"git"}, programs: []string{"git"}}}
	var err error
	git.interpreter, err = w.findInterpreter(ctx, git.lang, Options{})
	if err != nil {
		return errors.New("the patch cannot be applied: git is not in PATH")
	}
	if err := w.lay(ctx, false); err != nil {
		return setupError(err)
	}
	patch := spellings(w.opts.Patch)[0]
	cmd := w.command(git, git.path, "apply", stripFlag(patch), "--whitespace=nowarn", "--summary", "-")
	cmd.Env = append(cmd.Env, "GIT_DIR="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1")
	cmd.Stdin = bytes.NewReader(patch)
	run := w.execute(ctx, cmd)
	if reason := mishap(run); reason != "" {
		return errors.New("the patch cannot be applied: " + reason)
	}
	if !exitedWith(run, 0) {
		return errors.New("the patch does not apply: " + refusalOf(run.Stderr))
	}
	return nil
}
