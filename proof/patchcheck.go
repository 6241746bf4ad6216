package proof

import (
	"context"

	"github.com/confine/confine/internal/engine"
)

// checkPatch says why opts.Patch cannot be applied to a copy of opts.Target, or
// why that could not be tried. It runs no proof. With no target each finding
// brings its own, so only the form of the patch is checked.
func checkPatch(ctx context.Context, opts Options, extra engine.Options) error {
	w := &workspace{opts: opts, engine: extra, poc: concept{lang: "sh"}}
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
	git, err := w.findGit(ctx)
	if err != nil {
		return err
	}
	if err := w.lay(ctx, false); err != nil {
		return setupError(err)
	}
	_, err = w.gitApply(ctx, git, "--no-apply")
	return err
}
