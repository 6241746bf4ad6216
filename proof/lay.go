package proof

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/confine/confine/internal/tree"
)

// lay makes a new root that holds the proof's files and, if asked, the target.
func (w *workspace) lay(ctx context.Context, withTarget bool) error {
	if err := errors.Join(tree.Remove(w.root()), os.Mkdir(w.root(), 0o700)); err != nil {
		return err
	}
	if w.target == "" && !withTarget {
		return nil // The proof's files stand for the target.
	}
	if w.target != "" && withTarget {
		// A rule hides a path in this copy alone, and a proof may be able to read another's.
		hidden := tree.Mirror(w.opts.Command.Policy.Hide, w.target, w.root())
		if err := tree.Copy(ctx, w.root(), w.target, hidden...); err != nil {
			return err
		}
		if err := tree.Unlock(w.root()); err != nil {
			return err
		}
		w.replaced = slices.DeleteFunc(slices.Sorted(maps.Keys(w.poc.files)), func(name string) bool {
			return !exists(filepath.Join(w.root(), name))
		})
	}
	return tree.WriteFiles(w.root(), w.poc.files)
}
