package replica

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/tree"
)

// ErrNeedsCopy says that an overlay cannot do what a copy would.
var ErrNeedsCopy = errors.New("an overlay cannot stand in for a copy")

// lower is the layer that all overlays share.
type lower struct {
	path string
	// files are all in it but folders.
	files []string
}

// findLower takes the source itself if it can, and otherwise makes one copy of it.
func (s *Store) findLower(ctx context.Context) (*lower, error) {
	s.lowering.Lock()
	defer s.lowering.Unlock()
	if s.lower != nil {
		return s.lower, nil
	}
	if len(s.hollow) == 0 {
		if files, err := survey(ctx, s.source); err == nil {
			s.lower = &lower{s.source, files}
			return s.lower, nil
		}
	}
	path := filepath.Join(s.dir, "lower")
	if err := s.fill(ctx, path); err != nil {
		return nil, errors.Join(err, tree.Remove(path))
	}
	files, err := survey(ctx, path)
	if err != nil {
		return nil, errors.Join(ErrNeedsCopy, tree.Remove(path))
	}
	s.lower = &lower{path, files}
	return s.lower, nil
}

// Overlay is a replica that only a run of the namespace backend sees whole. On
// the host its folder is the upper layer, and holds only what differs from the source.
type Overlay struct {
	lower *lower
	upper string
}

// Overlay puts an overlay at path, which must not exist.
func (s *Store) Overlay(ctx context.Context, path string) (*Overlay, error) {
	if !s.layerable() {
		return nil, ErrNeedsCopy
	}
	shared, err := s.findLower(ctx)
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	o := &Overlay{shared, path}
	// A run's rules are resolved on the host, so what they hide must be there.
	for _, name := range s.hollow {
		if !exists(filepath.Join(shared.path, name)) || exists(filepath.Join(path, name)) {
			continue // It lies in a hollow folder, or is named twice.
		}
		if err := o.prepare(filepath.Dir(name)); err != nil {
			return nil, err
		}
		if err := tree.CopyEntry(ctx, path, shared.path, name); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// Layer returns the layer for one run, whose root must be the overlay's path.
func (o *Overlay) Layer() (plan.Layer, error) {
	work := o.upper + ".work"
	if err := tree.Remove(work); err != nil {
		return plan.Layer{}, err
	}
	return plan.Layer{Lower: o.lower.path, Upper: o.upper, Work: work}, os.Mkdir(work, 0o700)
}

// Locate returns the layer in which to look for name. It follows no link, and
// answers [ErrNeedsCopy] for a name that leads through one.
func (o *Overlay) Locate(name string) (string, error) {
	layers, err := o.layersOf(filepath.Dir(filepath.Clean(name)))
	if err != nil {
		return "", err
	}
	layer, _, err := topmost(layers, name)
	return layer, err
}

// topmost finds name in the first of layers that has it.
func topmost(layers []string, name string) (string, fs.FileInfo, error) {
	for _, layer := range layers {
		info, err := os.Lstat(filepath.Join(layer, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil && isWhiteout(info) {
			break
		}
		return layer, info, err
	}
	return "", nil, fs.ErrNotExist
}

// layersOf returns the layers that make up a folder, the upper one first.
func (o *Overlay) layersOf(dir string) ([]string, error) {
	if dir == "." {
		return []string{o.upper, o.lower.path}, nil
	} else if !filepath.IsLocal(dir) {
		return nil, fs.ErrNotExist
	}
	layers, err := o.layersOf(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	layer, info, err := topmost(layers, dir)
	switch {
	case err != nil:
		return nil, err
	case info.Mode().Type() == fs.ModeSymlink:
		return nil, ErrNeedsCopy
	case !info.IsDir():
		return nil, fs.ErrNotExist
	case layer == o.upper && len(layers) == 2 && !isOpaque(filepath.Join(layer, dir)):
		if below, err := os.Lstat(filepath.Join(o.lower.path, dir)); err == nil && below.IsDir() {
			return layers, nil
		}
	}
	return []string{layer}, nil
}

// List returns what is in a folder, in no order.
func (o *Overlay) List(dir string) ([]fs.DirEntry, error) {
	layers, err := o.layersOf(filepath.Clean(dir))
	if err != nil {
		return nil, err
	}
	var shown []fs.DirEntry
	seen := map[string]bool{}
	for _, layer := range layers {
		entries, err := os.ReadDir(filepath.Join(layer, dir))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !seen[entry.Name()] && entry.Type()&fs.ModeCharDevice == 0 { // A run can make no device but a whiteout.
				shown = append(shown, entry)
			}
			seen[entry.Name()] = true
		}
	}
	return shown, nil
}

// Files returns the sorted paths of everything but folders. It walks only the upper layer.
func (o *Overlay) Files() ([]string, error) {
	var names []string
	covered := map[string]bool{}
	err := fs.WalkDir(os.DirFS(o.upper), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		covered[name] = !entry.IsDir() || isOpaque(filepath.Join(o.upper, name))
		if !entry.IsDir() && entry.Type()&fs.ModeCharDevice == 0 {
			names = append(names, name)
		}
		return nil
	})
	for _, name := range o.lower.files {
		shows := !covered[name]
		for rest := name; shows && strings.Contains(rest, "/"); {
			rest = rest[:strings.LastIndexByte(rest, '/')]
			shows = !covered[rest]
		}
		if shows {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// MakeRoom gets the overlay's path ready for [tree.WriteFiles].
func (o *Overlay) MakeRoom(files map[string]string) error {
	if err := tree.CheckFiles(files); err != nil {
		return err
	}
	for name := range files {
		name = filepath.Clean(name)
		if err := o.prepare(filepath.Dir(name)); err != nil {
			return err
		}
		if info, err := os.Lstat(filepath.Join(o.lower.path, name)); err == nil && info.IsDir() {
			return ErrNeedsCopy
		}
	}
	return nil
}

// prepare makes a folder in the upper layer, so that the host can put files in it.
func (o *Overlay) prepare(dir string) error {
	if dir == "." {
		return nil
	}
	if err := o.prepare(filepath.Dir(dir)); err != nil {
		return err
	}
	layers, err := o.layersOf(filepath.Dir(dir))
	if err != nil {
		return err
	}
	path := filepath.Join(o.upper, dir)
	layer, info, err := topmost(layers, dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !exists(path):
		return os.Mkdir(path, 0o755)
	case err != nil, !info.IsDir():
		return ErrNeedsCopy
	case layer == o.upper:
		return nil
	}
	return errors.Join(os.Mkdir(path, 0o700), os.Chmod(path, info.Mode().Perm()))
}

// Remove removes what has that name at the top of the overlay.
func (o *Overlay) Remove(name string) error {
	path := filepath.Join(o.upper, name)
	if err := tree.Remove(path); err != nil {
		return err
	}
	if exists(filepath.Join(o.lower.path, name)) && makeWhiteout(path) != nil {
		return ErrNeedsCopy
	}
	return nil
}
