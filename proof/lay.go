package proof

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/replica"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/tree"
)

// laid says what the root is at present. With neither field set it is a plain folder.
type laid struct {
	overlay *replica.Overlay
	copy    *replica.Copy
}

// lay makes a new root that holds the proof's files and, if asked, the target.
func (w *workspace) lay(ctx context.Context, withTarget bool) error {
	if w.misled {
		return replica.ErrNeedsCopy
	}
	w.giveBack()
	if err := tree.Remove(w.root()); err != nil {
		return err
	}
	if w.target != "" && withTarget {
		if err := w.layTarget(ctx); err != nil {
			return err
		}
		w.replaced = slices.DeleteFunc(slices.Sorted(maps.Keys(w.poc.files)), func(name string) bool { return !w.has(name) })
	} else if err := os.Mkdir(w.root(), 0o700); err != nil {
		return err
	}
	if w.target == "" && !withTarget {
		return nil // The proof's files stand for the target.
	}
	return w.write(w.poc.files)
}

func (w *workspace) layTarget(ctx context.Context) (err error) {
	backend := w.opts.Command.Backend
	if backend == "" {
		backend = extended.DetectBackend(ctx, w.engine)
	}
	if backend != confine.BackendNamespace || w.copiesOnly || w.batch.noOverlay.Load() {
		w.laid.copy, err = w.batch.replicas.Copy(ctx, w.root())
		return err
	}
	w.laid.overlay, err = w.batch.replicas.Overlay(ctx, w.root())
	if errors.Is(err, replica.ErrNeedsCopy) {
		w.batch.noOverlay.Store(true)
	}
	return w.note(err)
}

// giveBack lets another run have the root's copy.
func (w *workspace) giveBack() {
	if w.laid.copy != nil && !w.batch.exposed {
		w.laid.copy.Return()
	}
	w.laid = laid{}
}

// note returns err, and records whether it is an overlay's doing.
func (w *workspace) note(err error) error {
	w.misled = w.misled || errors.Is(err, replica.ErrNeedsCopy)
	return err
}

// runInRoot runs a command, with the overlay if its root is one.
func (w *workspace) runInRoot(ctx context.Context, cmd confine.Command) confine.Result {
	if w.laid.overlay == nil || cmd.Root != w.root() {
		return extended.Run(ctx, cmd, w.engine)
	}
	opts := w.engine
	var err error
	opts.Layer, err = w.laid.overlay.Layer() // If this fails, so does the run's set-up.
	result := extended.Run(ctx, cmd, opts)
	unmounted := err != nil || !result.Started && cmp.Or(result.Reason, &confine.Reason{}).Code == confine.ReasonSetup
	unobserved := result.Started && (result.DenialSource != confine.SourceKernel || slices.Contains(result.Unsupported, confine.FeatureDenialReports))
	if unmounted || unobserved {
		w.batch.noOverlay.Store(true)
	}
	renamed := slices.ContainsFunc(result.Denials, func(d confine.Denial) bool { return d.Hint == hint.CopyOverlay })
	w.misled = w.misled || unmounted || unobserved || renamed
	return result
}

// faithfully calls use, which opens and closes the workspace. If an overlay
// did not behave as a copy would, as when overlayfs refuses to rename a folder,
// it discards that outcome and calls use again with copies.
func faithfully[T any](w *workspace, use func() T) T {
	fresh := *w
	outcome := use()
	if !w.misled {
		return outcome
	}
	*w = fresh
	w.copiesOnly = true
	return use()
}
