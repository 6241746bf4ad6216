package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// The limits of a map of files.
const (
	maxFiles     = 10000
	maxPathBytes = 1024
	maxNameBytes = 255
)

// CheckFiles refuses a map from paths to contents that [WriteFiles] would not
// write: too many, or a path that is absolute, climbs out or clashes with another.
func CheckFiles(files map[string]string) error {
	if len(files) > maxFiles {
		return fmt.Errorf("%d files are more than the limit of %d", len(files), maxFiles)
	}
	seen := make(map[string]bool, len(files))
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		if err := checkPath(name); err != nil {
			return fmt.Errorf("path %.100q %w", name, err)
		}
		if seen[path.Clean(name)] {
			return fmt.Errorf("path %q is given twice", path.Clean(name))
		}
		seen[path.Clean(name)] = true
	}
	for _, name := range names {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if seen[dir] {
				return fmt.Errorf("path %q is both a file and a folder", dir)
			}
		}
	}
	return nil
}

// checkPath reads a backslash as a separator too, so that a path written on
// Windows is refused for the same reasons everywhere.
func checkPath(name string) error {
	slashed := strings.ReplaceAll(name, `\`, "/")
	switch {
	case len(name) > maxPathBytes:
		return fmt.Errorf("is longer than %d bytes", maxPathBytes)
	case slices.ContainsFunc(strings.Split(name, "/"), func(element string) bool { return len(element) > maxNameBytes }):
		return fmt.Errorf("has a name longer than %d bytes", maxNameBytes)
	case strings.ContainsRune(name, 0):
		return errors.New("holds a NUL byte")
	case path.IsAbs(slashed) || len(slashed) > 2 && slashed[1:3] == ":/":
		return errors.New("is absolute")
	case slices.Contains(strings.Split(slashed, "/"), ".."):
		return errors.New("climbs out of the folder")
	case path.Clean(slashed) == "." || strings.HasSuffix(slashed, "/") || !filepath.IsLocal(name):
		return errors.New("does not name a file")
	}
	return nil
}

// WriteFiles writes a map from paths to contents into dir, making folders as
// needed. It replaces a file or link that is in the way and never writes
// through one. A file that begins with #! is executable.
func WriteFiles(dir string, files map[string]string) error {
	if err := CheckFiles(files); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := writeFile(root, filepath.Clean(name), files[name]); err != nil {
			return fmt.Errorf("write %q: %w", name, err)
		}
	}
	return nil
}

func writeFile(root *os.Root, name, content string) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}
