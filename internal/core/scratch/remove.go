package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// RemoveAll removes path and all that is in it, whatever its permissions and
// however deep. A missing path is no error, and a link is removed itself.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		if err := empty(path); err != nil {
			return err
		}
	}
	return os.Remove(path)
}

// empty hoists each subfolder to the top before it empties it, so that neither
// paths nor open descriptors grow with the depth.
func empty(path string) error {
	if err := os.Chmod(path, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	for pending := []string{"."}; len(pending) > 0; pending = pending[1:] {
		dir := pending[0]
		entries, err := list(root, dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			name := filepath.Join(dir, entry.Name())
			if entry.IsDir() {
				hoisted := fmt.Sprintf("%016x", rand.Uint64())
				pending = append(pending, hoisted)
				err = errors.Join(root.Chmod(name, 0o700), root.Rename(name, hoisted))
			} else {
				err = root.Remove(name)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if dir != "." {
			if err := root.Remove(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func list(root *os.Root, name string) ([]fs.DirEntry, error) {
	dir, err := root.OpenFile(name, os.O_RDONLY|folderOnly, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}
