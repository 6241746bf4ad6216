package overlay

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/tree"
)

// part is the changes that one apply makes.
type part struct {
	*store
	// entries are the store's, in the same order. Those left for later show no change.
	entries []entry
}

// part picks the changes at or below some paths, and the new folders that lead
// to them. No paths stand for everything.
func (s *store) part(paths []rawName) *part {
	if len(paths) == 0 {
		return &part{s, s.Entries}
	}
	named, needed := map[string]bool{}, map[string]bool{}
	for _, name := range paths {
		named[string(name)] = true
	}
	for _, e := range s.Entries {
		if named[e.name()] || named[path.Dir(e.name())] {
			named[e.name()] = true
		}
	}
	entries := slices.Clone(s.Entries)
	for i, e := range slices.Backward(entries) {
		leadsThere := needed[e.name()] && e.Before.Type != folder
		if !named[e.name()] && !leadsThere {
			entries[i].After, entries[i].Dropped = e.Before, ""
		} else if e.changed() && e.After.Type != absent {
			needed[path.Dir(e.name())] = true
		}
	}
	return &part{s, entries}
}

// leaves reports whether the change of the entry at i, if it has one, is left for later.
func (p *part) leaves(i int) bool { return p.Entries[i].listed() && !p.entries[i].listed() }

// holds reports whether p has every change that other has.
func (p *part) holds(other *part) bool {
	for i, e := range other.entries {
		if e.listed() && p.leaves(i) {
			return false
		}
	}
	return true
}

// unfinished has each path at or below which a change is left for later.
func (p *part) unfinished() map[string]bool {
	names := map[string]bool{}
	for i, e := range slices.Backward(p.entries) {
		if p.leaves(i) || names[e.name()] {
			names[e.name()], names[path.Dir(e.name())] = true, true
		}
	}
	return names
}

// choose turns the caller's paths into the names of entries, and refuses one that names no change.
func (s *store) choose(paths []string) ([]rawName, error) {
	changed := s.part([]rawName{""}).unfinished() // No entry has that name, so all are left.
	var names []rawName
	for _, given := range paths {
		name := path.Clean(given)
		if rel, err := filepath.Rel(string(s.Root), given); err == nil {
			name = filepath.ToSlash(rel)
		}
		if given == "" || !changed[name] {
			return nil, fmt.Errorf("%q names no change, so nothing is applied: give paths relative to the root, %q", given, s.Root)
		}
		names = append(names, rawName(name))
	}
	chosen := s.part(names)
	unfinished := chosen.unfinished()
	for _, e := range chosen.entries {
		if e.changed() && unfinished[e.name()] && e.After.Type == folder && e.After.Mode&0o500 != 0o500 {
			return nil, fmt.Errorf("the new folder %q is closed to its owner, so nothing is applied: apply all of it at once", e.name())
		}
	}
	return names, nil
}

// howToFinish words the remedy for an interrupted apply.
func (s *store) howToFinish() string {
	if len(s.Only) == 0 {
		return "apply again to finish"
	}
	quoted := make([]string, len(s.Only))
	for i, name := range s.Only {
		quoted[i] = fmt.Sprintf("%q", name)
	}
	return "apply " + strings.Join(quoted, " ") + " again to finish"
}

// settle takes the applied changes out of the overlay. Until it saves the
// manifest, no run can start and it can be repeated.
func (p *part) settle() error {
	unfinished := p.unfinished()
	if len(unfinished) == 0 {
		return p.clear()
	}
	_, layer, done, err := p.views()
	if err != nil {
		return err
	}
	defer done()
	var kept []entry
	byName, gone, thinned := p.byName(), map[string]bool{}, map[string]bool{}
	for i, e := range p.Entries {
		name, parent := e.name(), byName[path.Dir(e.name())]
		switch {
		case gone[parent.name()]:
			gone[name] = true
		case !unfinished[name] && parent.Merged && canThin(layer, parent.name()):
			// Overlayfs then shows later runs the root's own file, with any edit that it gets.
			if err := tree.Remove(filepath.Join(p.path(layerName), name)); err != nil {
				return err
			}
			gone[name], thinned[parent.name()] = true, true
		case p.entries[i].listed():
			e.Before, e.Stale, e.Dropped, e.StagedBefore = e.After, false, "", e.StagedAfter
			kept = append(kept, e)
		default:
			kept = append(kept, e)
		}
	}
	for name := range thinned {
		if err := syncFolder(layer.root, name); err != nil {
			return err
		}
	}
	p.Entries, p.Only = kept, nil
	return p.advance(stageReady)
}

// canThin reports whether names can be removed from a folder of the layer.
func canThin(layer *view, dir string) bool {
	info, err := layer.lstat(dir)
	return err == nil && info != nil && info.IsDir() && info.Mode()&0o200 != 0
}

func syncFolder(root *os.Root, name string) error {
	dir, err := root.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
