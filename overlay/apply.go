package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"time"

	"github.com/confine/confine/internal/tree"
)

// ErrConflict is wrapped by the error of an [Apply] that refused because the
// root has changed since the run.
var ErrConflict = errors.New("the root has changed, so nothing is applied")

// Apply makes an overlay's changes to its root, returns them, and leaves the
// overlay empty. It checks everything before it changes anything, and never
// follows a link. If it is interrupted, even by a crash, another call finishes it.
func Apply(ctx context.Context, dir string) ([]Change, error) {
	s, err := openRecorded(dir)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return s.applyOnly(ctx, nil)
}

// ApplyPaths is [Apply] for the changes at or below some paths, and for the new
// folders that lead to them. The rest stay in the overlay, and their conflicts
// do not count. A path is relative to the root, as in a [Change], or absolute.
// Nothing is applied if one names no change, or if there are none. After an
// interruption, call it again with the same paths.
func ApplyPaths(ctx context.Context, dir string, paths []string) ([]Change, error) {
	if len(paths) == 0 {
		return nil, errors.New("no path is named, so nothing is applied")
	}
	s, err := openRecorded(dir)
	if err != nil {
		return nil, err
	}
	defer s.close()
	names, err := s.choose(paths)
	if err != nil {
		return nil, err
	}
	return s.applyOnly(ctx, names)
}

func (s *store) applyOnly(ctx context.Context, names []rawName) ([]Change, error) {
	if s.Stage != stageApplying && s.Stage != stageFinishing {
		s.Only = names
		return s.part(names).checkAndApply(ctx)
	}
	begun, asked := s.part(s.Only), s.part(names)
	if !asked.holds(begun) {
		return nil, fmt.Errorf("an apply of other paths was interrupted: %s", s.howToFinish())
	}
	if begun.holds(asked) {
		return begun.checkAndApply(ctx)
	}
	// More is asked for than was begun. That is checked before anything changes, and follows.
	if _, err := asked.check(); err != nil {
		return nil, err
	}
	first, err := begun.checkAndApply(ctx)
	if err != nil {
		return nil, err
	}
	second, err := s.applyOnly(ctx, names)
	return append(first, second...), err
}

func (p *part) check() ([]Change, error) {
	conflicts, err := p.conflicts()
	if err != nil {
		return nil, err
	}
	changes := p.changes(conflicts)
	if len(conflicts) > 0 {
		return nil, conflictError(changes)
	}
	return changes, nil
}

func (p *part) checkAndApply(ctx context.Context) ([]Change, error) {
	changes, err := p.check()
	if err != nil {
		return nil, err
	}
	if p.Stage != stageEmpty {
		if err := p.apply(ctx); err != nil {
			if p.Stage != stageReady {
				err = fmt.Errorf("%w; %s", err, p.howToFinish())
			}
			return nil, err
		}
	}
	return changes, p.settle()
}

type applier struct {
	*part
	ctx         context.Context
	root, layer *os.Root
	// now is the root as it was found, which after a crash is part of the way there.
	now map[string]fs.FileInfo
	// pending has the indexes of the entries that are still to do.
	pending []int
	byName  map[string]entry
}

func (p *part) apply(ctx context.Context) error {
	root, layer, done, err := p.views()
	if err != nil {
		return err
	}
	defer done()
	a := &applier{part: p, ctx: ctx, root: root.root, layer: layer.root, now: map[string]fs.FileInfo{}, byName: p.byName()}
	if p.Stage == stageFinishing {
		return a.closeFolders()
	}
	if err := p.checkMeans(root, layer); err != nil {
		return err
	}
	if err := a.survey(root); err != nil {
		return err
	}
	if p.Stage == stageReady {
		p.ID = rand.Uint64()
	}
	for _, step := range []func() error{
		ctx.Err,
		func() error { return p.advance(stageApplying) },
		a.openFolders,
		a.stage, // All that needs space is written before anything is lost.
		a.removeOld,
		a.placeNew,
		a.syncFolders, // The layer is the only other copy, and is about to go.
		func() error { return p.advance(stageFinishing) },
		a.closeFolders, // Last, as a folder may end up closed to its owner.
	} {
		if err := step(); err != nil {
			p.unstage(a.root)
			return err
		}
	}
	return nil
}

func (a *applier) survey(root *view) error {
	busy := a.busy()
	for i, e := range a.entries {
		if !busy[e.name()] {
			continue // It may lie in a folder that an earlier apply closed.
		}
		info, err := root.lstat(e.name())
		if err != nil {
			return err
		}
		a.now[e.name()] = info
		if !e.changed() {
			continue
		}
		now, err := root.describe(e.name(), info)
		if err != nil {
			return err
		}
		if now != e.After {
			a.pending = append(a.pending, i)
		}
	}
	return nil
}

func (a *applier) isFolder(name string) bool { return a.now[name] != nil && a.now[name].IsDir() }

// openFolders makes read-only folders writable, as the command must have.
func (a *applier) openFolders() error {
	for _, e := range a.busyFolders() {
		if info := a.now[e.name()]; a.isFolder(e.name()) && info.Mode()&0o700 != 0o700 && factsOf(info).uid == os.Geteuid() {
			if err := a.root.Chmod(e.name(), info.Mode()|0o700); err != nil {
				return err
			}
		}
	}
	return nil
}

// stagedName is where an entry's new file waits, on the same file system as its place.
func (p *part) stagedName(i int, byName map[string]entry) string {
	return path.Join(anchor(p.entries[i].name(), byName), fmt.Sprintf(".confine-%016x-%d", p.ID, i))
}

func (p *part) unstage(root *os.Root) {
	byName := p.byName()
	for i, e := range p.entries {
		if e.changed() && (e.After.Type == regular || e.After.Type == link) {
			_ = root.Remove(p.stagedName(i, byName)) // Most are not there, and one that stays is in nobody's way.
		}
	}
}

func (a *applier) stage() error {
	a.unstage(a.root)
	first := map[inode]string{}
	for _, i := range a.pending {
		e, staged := a.entries[i], a.stagedName(i, a.byName)
		err := a.ctx.Err()
		if err == nil && e.After.Type == link {
			err = a.root.Symlink(string(e.After.Target), staged)
		} else if err == nil && e.After.Type == regular {
			err = a.stageFile(e, staged, first)
		}
		if err != nil {
			return fmt.Errorf("write %q: %w", e.name(), err)
		}
	}
	return nil
}

// stageFile keeps hard links, or many names for one large file would fill the disk.
func (a *applier) stageFile(e entry, staged string, first map[inode]string) error {
	info, err := a.layer.Lstat(e.name())
	if err != nil {
		return err
	}
	if twin, ok := first[factsOf(info).inode]; ok {
		return a.root.Link(twin, staged)
	}
	first[factsOf(info).inode] = staged
	if err := tree.CopyFile(a.root, staged, a.layer, e.name()); err != nil {
		return err
	}
	if err := a.root.Chtimes(staged, time.Time{}, info.ModTime()); err != nil {
		return err
	}
	file, err := tree.Open(a.root, staged)
	if err != nil {
		return err
	}
	if old := a.now[e.name()]; old != nil && old.Mode().IsRegular() {
		_ = file.Chown(factsOf(old).uid, factsOf(old).gid) // Where that is not allowed the file becomes the caller's, as after an editor's save.
	}
	return errors.Join(file.Chmod(e.After.Mode.Perm()), file.Sync(), file.Close())
}

func (a *applier) removeOld() error {
	for _, i := range slices.Backward(a.pending) {
		e := a.entries[i]
		alreadyNew := e.After.Type == folder && a.isFolder(e.name())
		if e.removesFirst() && a.now[e.name()] != nil && !alreadyNew {
			if err := a.ctx.Err(); err != nil {
				return err
			}
			if err := a.root.Remove(e.name()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *applier) placeNew() error {
	for _, i := range a.pending {
		e, err := a.entries[i], a.ctx.Err()
		if err == nil && (e.After.Type == regular || e.After.Type == link) {
			err = a.root.Rename(a.stagedName(i, a.byName), e.name())
		} else if err == nil && e.After.Type == folder && !a.isFolder(e.name()) {
			err = a.root.Mkdir(e.name(), 0o700)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) syncFolders() error {
	root := newView(a.root)
	for _, e := range a.busyFolders() {
		if info, err := root.lstat(e.name()); err != nil {
			return err
		} else if info == nil || !info.IsDir() {
			continue
		}
		if err := syncFolder(a.root, e.name()); err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) closeFolders() error {
	root := newView(a.root)
	for _, e := range slices.Backward(a.busyFolders()) {
		info, err := root.lstat(e.name())
		if errors.Is(err, fs.ErrPermission) {
			continue // An interrupted apply closed the folder above, after it had done this one.
		}
		if err != nil {
			return err
		}
		if e.After.Type != folder || info == nil || !info.IsDir() || info.Mode().Perm() == e.After.Mode {
			continue
		}
		// If the command left the mode alone, only openFolders' work is undone.
		if e.changed() || info.Mode().Perm() == e.Before.Mode|0o700 {
			if err := a.root.Chmod(e.name(), info.Mode()&^fs.ModePerm|e.After.Mode.Perm()); err != nil {
				return err
			}
		}
	}
	return nil
}
