package overlay

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// conflicts says, by path, why changes can no longer be made to the root.
func (p *part) conflicts() (map[string]string, error) {
	if p.Stage == stageEmpty || p.Stage == stageFinishing {
		return nil, nil
	}
	real, err := p.openRoot()
	if err != nil {
		return nil, err
	}
	defer real.Close()
	root, byName := newView(real), p.byName()
	conflicts := map[string]string{}
	for _, e := range p.entries {
		if !e.changed() {
			continue
		}
		why, err := p.conflict(root, e, byName)
		if err != nil {
			return nil, err
		}
		if why != "" {
			conflicts[e.name()] = why
		}
	}
	return conflicts, nil
}

func (p *part) byName() map[string]entry {
	byName := make(map[string]entry, len(p.entries))
	for _, e := range p.entries {
		byName[e.name()] = e
	}
	return byName
}

func (p *part) conflict(root *view, e entry, byName map[string]entry) (string, error) {
	now, err := root.state(e.name())
	if err != nil {
		return "", err
	}
	if e.After.Type != absent {
		home := anchor(e.name(), byName)
		if info, err := root.lstat(home); err != nil || info == nil || !info.IsDir() {
			return fmt.Sprintf("its folder %q has been removed or replaced since the run", home), err
		}
	}
	switch {
	case now == e.After, p.Stage == stageApplying && p.placedUnreadable(e, now):
		return "", nil
	case e.stagesNothingNew(root):
		return "", nil // Git has only refreshed its index.
	case e.Stale:
		return "it was changed outside the overlay during the run", nil
	case now != e.Before && (p.Stage != stageApplying || !e.passesThrough(now)):
		return "it has changed since the run", nil
	case now.Type != folder || e.After.Type == folder:
		return "", nil
	}
	names, err := root.list(e.name())
	for name := range names {
		if !byName[path.Join(e.name(), name)].changed() {
			return fmt.Sprintf("%q has been added to it since the run", name), nil
		}
	}
	return "", err
}

// placedUnreadable recognises, by the time that it was given, a file that an
// interrupted apply put in place and its owner cannot read.
func (p *part) placedUnreadable(e entry, now state) bool {
	info, err := os.Lstat(filepath.Join(p.path(layerName), e.name()))
	if err != nil {
		return false
	}
	placed := e.After
	placed.Digest = unreadableDigest(info)
	return now == placed
}

// passesThrough reports whether an interrupted apply can leave a path in this state.
func (e entry) passesThrough(now state) bool {
	switch now.Type {
	case absent:
		return e.removesFirst()
	case folder:
		return e.Before.Type == folder && now.Mode == e.Before.Mode|0o700 || e.Before.Type != folder && e.After.Type == folder
	}
	return false
}

// removesFirst reports whether the old path must go, where a rename cannot replace it.
func (e entry) removesFirst() bool {
	return e.Before.Type != absent && (e.After.Type == absent || (e.Before.Type == folder) != (e.After.Type == folder))
}

// anchor is the nearest folder above a path that is one both before and after.
func anchor(name string, byName map[string]entry) string {
	for {
		name = path.Dir(name)
		if e := byName[name]; name == "." || e.Before.Type == folder && e.After.Type == folder {
			return name
		}
	}
}

// checkMeans refuses an apply that would fail half-way: the layer is not what
// was recorded and reviewed, a folder cannot be written, or the disk is too small.
func (p *part) checkMeans(root, layer *view) error {
	var needed int64
	counted := map[inode]bool{}
	for _, e := range p.entries {
		if !e.changed() || e.After.Type != regular {
			continue
		}
		info, err := layer.lstat(e.name())
		if err != nil {
			return err
		}
		now, err := layer.describe(e.name(), info)
		if err != nil {
			return err
		}
		if now.Digest != e.After.Digest {
			return fmt.Errorf("the overlay's own copy of %q has changed since the run", e.name())
		}
		if facts := factsOf(info); !counted[facts.inode] {
			needed, counted[facts.inode] = needed+facts.allocated, true
		}
	}
	if free, known := freeSpace(string(p.Root)); known && needed > free {
		return fmt.Errorf("the changes need %d MiB, and the root's disk has %d MiB free", needed>>20+1, free>>20)
	}
	for _, e := range p.busyFolders() {
		info, err := root.lstat(e.name())
		if err != nil {
			return err
		}
		if info == nil || !info.IsDir() || factsOf(info).uid == os.Geteuid() || os.Geteuid() == 0 {
			continue
		}
		if e.kind() == ModeChanged || !canWriteIn(filepath.Join(string(p.Root), e.name())) {
			return fmt.Errorf("the folder %q belongs to another user, and cannot be changed", e.name())
		}
	}
	return nil
}

// busy has the paths that change, and the folders that they are in.
func (p *part) busy() map[string]bool {
	busy := map[string]bool{}
	for _, e := range p.entries {
		if e.changed() {
			busy[e.name()], busy[path.Dir(e.name())] = true, true
		}
	}
	return busy
}

// busyFolders returns the entries of the folders that change, or whose names do.
func (p *part) busyFolders() []entry {
	busy := p.busy()
	var folders []entry
	for _, e := range p.entries {
		if busy[e.name()] && (e.Before.Type == folder || e.After.Type == folder) {
			folders = append(folders, e)
		}
	}
	return folders
}

func conflictError(changes []Change) error {
	const shown = 5
	var lines []string
	for _, change := range changes {
		if change.Conflict != "" {
			lines = append(lines, fmt.Sprintf("%q: %s", change.Path, change.Conflict))
		}
	}
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", len(lines)-shown))
	}
	return fmt.Errorf("%w: %s", ErrConflict, strings.Join(lines, "; "))
}
