package proof

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/confine/confine/internal/tree"
)

// The root need not be a plain folder outside a run, so its files are reached
// through these methods alone. Names are relative to it.

// write puts files in the root, in place of whatever has their names.
func (w *workspace) write(files map[string]string) error {
	if w.laid.overlay != nil {
		if err := w.laid.overlay.MakeRoom(files); err != nil {
			return w.note(err)
		}
	}
	return tree.WriteFiles(w.root(), files)
}

// holder returns the folder of the host in which to look for name.
func (w *workspace) holder(name string) (string, error) {
	if w.laid.overlay == nil {
		return w.root(), nil
	}
	dir, err := w.laid.overlay.Locate(name)
	return dir, w.note(err)
}

// has reports whether the root has anything of that name.
func (w *workspace) has(name string) bool {
	dir, err := w.holder(name)
	return err == nil && exists(filepath.Join(dir, name))
}

// read returns the first limit bytes of a regular file.
func (w *workspace) read(name string, limit int64) ([]byte, error) {
	dir, err := w.holder(name)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := tree.Open(root, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// list returns what is in a folder, in no order.
func (w *workspace) list(name string) ([]fs.DirEntry, error) {
	if w.laid.overlay != nil {
		entries, err := w.laid.overlay.List(name)
		return entries, w.note(err)
	}
	root, err := os.OpenRoot(w.root())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return tree.List(root, name)
}

// files returns the sorted paths of everything in the root but folders.
func (w *workspace) files() ([]string, error) {
	if w.laid.overlay != nil {
		return w.laid.overlay.Files()
	}
	return listFiles(w.root())
}

func (w *workspace) removeMarker() error {
	if w.laid.overlay != nil {
		return w.note(w.laid.overlay.Remove(marker))
	}
	return tree.Remove(filepath.Join(w.root(), marker))
}

// markerWatch looks for the marker of one run.
type markerWatch struct {
	root   *os.Root
	folder *os.File
}

// watchMarker removes the marker. Call it last before a run, so that nothing
// but the proof can have made one.
func (w *workspace) watchMarker() (*markerWatch, error) {
	if err := w.removeMarker(); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(w.root())
	if err != nil {
		return nil, err
	}
	folder, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &markerWatch{root, folder}, nil
}

// seen reports whether the marker is there now. It may be called during the run.
// The marker is never opened: it may be a link, a FIFO, or huge.
func (m *markerWatch) seen() bool {
	info, err := m.root.Lstat(marker)
	return err == nil && info.Mode().IsRegular()
}

// left reports whether the run, which has ended, left the marker.
func (m *markerWatch) left() (bool, error) {
	// A proof could close its folder to hide the marker from the control.
	if err := m.folder.Chmod(0o700); err != nil {
		return false, err
	}
	info, err := m.root.Lstat(marker)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && info.Mode().IsRegular(), err
}

func (m *markerWatch) close() {
	m.folder.Close()
	m.root.Close()
}
