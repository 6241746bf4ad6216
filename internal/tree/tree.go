// Package tree copies, fills, reads and removes folders whose contents cannot
// be trusted. Nothing here follows a link out of the folder it was given,
// opens a device, or waits on a FIFO.
package tree

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/confine/confine/internal/core/scratch"
)

// Open opens a regular file for reading, and refuses anything else, a link included.
func Open(root *os.Root, name string) (*os.File, error) {
	before, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !before.Mode().IsRegular() {
		return nil, fmt.Errorf("open %q: not a regular file", name)
	}
	file, err := root.OpenFile(name, os.O_RDONLY|nonblocking, 0)
	if err != nil {
		return nil, err
	}
	if after, err := file.Stat(); err != nil || !os.SameFile(before, after) {
		file.Close()
		return nil, fmt.Errorf("open %q: it was replaced while being opened", name)
	}
	return file, nil
}

// List returns what is in a folder, in no order, without following links.
func List(root *os.Root, name string) ([]fs.DirEntry, error) {
	dir, err := root.OpenFile(name, os.O_RDONLY|folderOnly, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

// Remove removes path and all that is in it, as a scratch folder is removed.
func Remove(path string) error { return scratch.RemoveAll(path) }

// Resolve returns path as an absolute one, with the links resolved in as much
// of it as exists.
func Resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	for head, tail := path, ""; ; head, tail = filepath.Dir(head), filepath.Join(filepath.Base(head), tail) {
		if real, err := filepath.EvalSymlinks(head); err == nil {
			return filepath.Join(real, tail), nil
		}
		if head == filepath.Dir(head) {
			return path, nil
		}
	}
}

// Contains reports whether path is dir or lies in it. Both must be resolved.
func Contains(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// Mirror returns, for each of paths that lies in the resolved folder from, the
// same place in to. It carries rules about a folder over to its copy.
func Mirror(paths []string, from, to string) []string {
	var mirrored []string
	for _, path := range paths {
		real, err := Resolve(path)
		if err != nil {
			continue // The run is given the same path, and refuses it.
		}
		if rel, err := filepath.Rel(from, real); err == nil && filepath.IsLocal(rel) {
			mirrored = append(mirrored, filepath.Join(to, rel))
		}
	}
	return mirrored
}

// Overlaps reports whether any of paths holds the resolved folder dir or lies in it.
func Overlaps(paths []string, dir string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		real, err := Resolve(path)
		return err != nil || Contains(real, dir) || Contains(dir, real)
	})
}

// Unlock lets the owner write to every folder in dir, so that the copy of a
// read-only tree can be added to.
func Unlock(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Mode()&0o700 == 0o700 {
			return err
		}
		return os.Chmod(path, info.Mode()|0o700)
	})
}
