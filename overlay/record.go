package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// The limits on what a run can make the host walk through.
const (
	maxDepth   = 128
	maxEntries = 1_000_000
)

// record turns the layer into entries, each with the state of the real root
// that apply will insist on.
func (s *store) record() error {
	if s.Stage != stageRunning {
		return nil
	}
	top, err := os.Lstat(s.path(layerName))
	if err != nil {
		return err
	}
	if !top.IsDir() {
		return errors.New("the layer is not a folder")
	}
	if err := openUp(os.Chmod, s.path(layerName), top); err != nil {
		return err
	}
	root, layer, done, err := s.views()
	if err != nil {
		return err
	}
	defer done()
	r := recorder{store: s, root: root, layer: layer, earlier: map[string]entry{}, children: map[string][]string{}}
	for _, e := range s.Entries {
		r.earlier[e.name()] = e
		r.noteChild(e.name())
	}
	if s.Method == byCopy {
		if err := s.readJSON(baselineName, &r.base); err != nil {
			return err
		}
		for name := range r.base.Stamps {
			r.noteChild(string(name))
		}
	}
	if err := r.visit(".", top, false); err != nil {
		return err
	}
	ignoreRefreshes(r.entries)
	s.Entries = r.entries
	return s.advance(stageReady)
}

type recorder struct {
	*store
	root, layer *view
	base        baseline
	earlier     map[string]entry
	// children has the names that each folder of the layer is known to have had.
	children map[string][]string
	entries  []entry
}

func (r *recorder) noteChild(name string) {
	if name != "." {
		r.children[path.Dir(name)] = append(r.children[path.Dir(name)], path.Base(name))
	}
}

// visit records a path and what is below it. info is the layer's, or nil if
// the path is gone. covered says that the root does not show through here.
func (r *recorder) visit(name string, info fs.FileInfo, covered bool) error {
	if strings.Count(name, "/") >= maxDepth {
		return fmt.Errorf("%.60q... is more than %d folders deep", name, maxDepth)
	}
	if len(r.entries) >= maxEntries {
		return fmt.Errorf("more than %d paths were touched", maxEntries)
	}
	if info != nil && r.Method == byOverlayfs && factsOf(info).whiteout {
		info = nil
	}
	isFolder := info != nil && info.IsDir()
	_, known := r.earlier[name]
	untouched := info != nil && !known && r.base.Stamps[rawName(name)] == stampOf(info)
	if untouched && !isFolder {
		return nil
	}
	e, err := r.entryFor(name, info, covered)
	if err != nil {
		return err
	}
	at := len(r.entries)
	r.entries = append(r.entries, e)
	if isFolder && r.Method == byOverlayfs && !covered {
		covered, err = isOpaque(r.layer.root, name)
		if err != nil {
			return err
		}
		r.entries[at].Merged = !covered
	}
	// A copy cannot have deleted what the root has gained where it had no folder.
	hidesRoot := (covered || !isFolder) && (r.Method == byOverlayfs || e.Before.Type == folder)
	if err := r.visitChildren(name, isFolder, hidesRoot); err != nil {
		return err
	}
	if untouched && len(r.entries) == at+1 && name != "." {
		r.entries = r.entries[:at]
	}
	return nil
}

func (r *recorder) visitChildren(dir string, isFolder, covered bool) error {
	names := map[string]bool{}
	if isFolder {
		inLayer, err := r.layer.list(dir)
		if err != nil {
			return err
		}
		maps.Copy(names, inLayer)
	}
	if covered {
		inRoot, err := r.root.list(dir)
		if err != nil {
			return err
		}
		maps.Copy(names, inRoot)
	}
	if covered || r.Method == byCopy {
		for _, name := range r.children[dir] {
			names[name] = true
		}
	}
	for _, base := range slices.Sorted(maps.Keys(names)) {
		name := path.Join(dir, base)
		info, err := r.layer.lstat(name)
		if err == nil && info != nil {
			err = openUp(r.layer.root.Chmod, name, info)
		}
		if err == nil {
			err = r.visit(name, info, covered)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *recorder) entryFor(name string, info fs.FileInfo, covered bool) (entry, error) {
	e := entry{Path: rawName(name), StagedAfter: r.layer.staged(name)}
	var err error
	e.After, err = r.layer.describe(name, info)
	if err != nil {
		return e, err
	}
	if e.After.Type == special {
		e.After, e.Dropped = state{}, "a special file"
	} else if e.After.Type == regular && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		e.Dropped = "the setuid or setgid bit"
	}
	if earlier, ok := r.earlier[name]; ok {
		e.Before, e.Stale, e.StagedBefore = earlier.Before, earlier.Stale, earlier.StagedBefore
		return e, nil
	}

	real, err := r.root.lstat(name)
	if err != nil {
		return e, err
	}
	e.Before, err = r.root.describe(name, real)
	if err != nil {
		return e, err
	}
	// Overlayfs shows each run the root as it then is, unless it is covered.
	since := r.FirstRun
	if r.Method == byOverlayfs && (!covered || r.showedThrough(name)) {
		since = r.LastRun
	}
	original, copied := r.base.Stamps[rawName(name)]
	switch {
	case real == nil:
		e.Stale = copied
	case copied && real.IsDir() && original.Mode.IsDir():
		e.Before.Mode = original.Mode.Perm()
	case e.Before.Type == folder && e.After.Type == folder:
		// Its time changes with its contents, which have entries of their own.
	default:
		e.Stale = factsOf(real).changed.After(since)
	}
	e.StagedBefore = r.startedFrom(e, since)
	return e, nil
}

// showedThrough reports whether the last run began with the root's own file in
// sight, at a path that no earlier run had touched.
func (r *recorder) showedThrough(name string) bool {
	for name != "." {
		name = path.Dir(name)
		if above, known := r.earlier[name]; known {
			return above.Merged
		}
	}
	return true
}

// readable is the permission that the owner needs in order to read a path.
func readable(mode fs.FileMode) fs.FileMode {
	switch mode.Type() {
	case fs.ModeDir:
		return 0o500
	case 0:
		return 0o400
	}
	return 0
}

// openUp lets the owner read a part of the layer that the command closed. Its
// entry keeps the true mode.
func openUp(chmod func(string, fs.FileMode) error, name string, info fs.FileInfo) error {
	if need := readable(info.Mode()); info.Mode()&need != need {
		return chmod(name, info.Mode().Perm()|need)
	}
	return nil
}

// relock undoes openUp, so that the next run finds the layer as the last left it.
func (s *store) relock() error {
	layer, err := os.OpenRoot(s.path(layerName))
	if err != nil {
		return err
	}
	defer layer.Close()
	for _, e := range slices.Backward(s.Entries) {
		closed := e.After.Type == folder && e.After.Mode&0o500 != 0o500 || e.After.Type == regular && e.After.Mode&0o400 == 0
		if closed {
			if err := layer.Chmod(e.name(), e.After.Mode); err != nil {
				return err
			}
		}
	}
	return nil
}
