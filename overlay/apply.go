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
	conflicts, err := s.conflicts()
	if err != nil {
		return nil, err
	}
	changes := s.changes(conflicts)
	if len(conflicts) > 0 {
		return nil, conflictError(changes)
	}
	if s.Stage != stageEmpty {
		if err := s.apply(ctx); err != nil {
			if s.Stage != stageReady {
				err = fmt.Errorf("%w; apply again to finish", err)
			}
			return nil, err
		}
	}
	return changes, s.clear()
}

type applier struct {
	*store
	ctx         context.Context
	root, layer *os.Root
	// now is the root as it was found, which after a crash is part of the way there.
	now map[string]fs.FileInfo
	// pending has the indexes of the entries that are still to do.
	pending []int
	byName  map[string]entry
}

func (s *store) apply(ctx context.Context) error {
	root, layer, done, err := s.views()
	if err != nil {
		return err
	}
	defer done()
	a := &applier{store: s, ctx: ctx, root: root.root, layer: layer.root, now: map[string]fs.FileInfo{}, byName: s.byName()}
	if s.Stage == stageFinishing {
		return a.closeFolders()
	}
	if err := s.checkMeans(root, layer); err != nil {
		return err
	}
	if err := a.survey(root); err != nil {
		return err
	}
	if s.Stage == stageReady {
		s.ID = rand.Uint64()
	}
	for _, step := range []func() error{
		ctx.Err,
		func() error { return s.advance(stageApplying) },
		a.openFolders,
		a.stage, // All that needs space is written before anything is lost.
		a.removeOld,
		a.placeNew,
		a.syncFolders, // The layer is the only other copy, and is about to go.
		func() error { return s.advance(stageFinishing) },
		a.closeFolders, // Last, as a folder may end up closed to its owner.
	} {
		if err := step(); err != nil {
			s.unstage(a.root)
			return err
		}
	}
	return nil
}

func (a *applier) survey(root *view) error {
	for i, e := range a.Entries {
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
func (s *store) stagedName(i int, byName map[string]entry) string {
	return path.Join(anchor(s.Entries[i].name(), byName), fmt.Sprintf(".confine-%016x-%d", s.ID, i))
}

func (s *store) unstage(root *os.Root) {
	byName := s.byName()
	for i, e := range s.Entries {
		if e.changed() && (e.After.Type == regular || e.After.Type == link) {
			_ = root.Remove(s.stagedName(i, byName)) // Most are not there, and one that stays is in nobody's way.
		}
	}
}

func (a *applier) stage() error {
	a.unstage(a.root)
	first := map[inode]string{}
	for _, i := range a.pending {
		e, staged := a.Entries[i], a.stagedName(i, a.byName)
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
		e := a.Entries[i]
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
		e, err := a.Entries[i], a.ctx.Err()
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
		dir, err := a.root.Open(e.name())
		if err != nil {
			return err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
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
