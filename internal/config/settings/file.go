package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

const (
	maxFileSize = 1 << 20
	maxFiles    = 64
)

// policyFile is a file that has been read.
type policyFile struct {
	// path is absolute. It is empty for a pipe, which needs no protection.
	path     string
	settings []Setting
}

// loadFile reads the file that named gives, unless loaded already holds it.
func loadFile(named Setting, loaded *[]string) (policyFile, error) {
	name, err := checkValue(named)
	if err != nil {
		return policyFile{}, fmt.Errorf("%s: %w", named.label(), err)
	}
	path, err := filepath.Abs(name)
	if err == nil && len(*loaded) == maxFiles {
		err = fmt.Errorf("more than %d files name each other", maxFiles)
	}
	if slices.Contains(*loaded, path) {
		return policyFile{}, nil
	}
	var data []byte
	var regular bool
	if err == nil {
		*loaded = append(*loaded, path)
		data, regular, err = readLimited(path)
	}
	if err != nil {
		if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
			err = pathErr.Err
		}
		return policyFile{}, fmt.Errorf("%s: read %q: %w", named.label(), name, err)
	}

	file, dir := policyFile{}, "."
	if regular {
		dir = filepath.Dir(path)
	}
	// A FIFO, or a link to /dev/null, could be replaced by a file.
	if regular || !isOwnStream(path) {
		file.path = path
	}
	file.settings, err = parse(name, data)
	if err != nil {
		return policyFile{}, err
	}
	for i, s := range file.settings {
		file.settings[i].Value, err = anchor(s, dir)
		if err != nil {
			return policyFile{}, fmt.Errorf("%s: %w", s.label(), err)
		}
		// A pattern is taken from the root. A file of that very name beside this one counts too.
		if anchored := file.settings[i]; isRootPattern(s) {
			file.settings[i] = s
			if real, err := filepath.EvalSymlinks(dir); err == nil && isUnlinked(filepath.Join(real, s.Value)) {
				file.settings = append(file.settings, anchored)
			}
		}
	}
	return file, nil
}

// isOwnStream reports whether path is a name that no run can turn to another file.
func isOwnStream(path string) bool {
	return plan.WithinAny(path, []string{"/dev/fd", "/dev/stdin", "/dev/null", "/proc"})
}

func readLimited(path string) (data []byte, regular bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, false, err
	}
	data, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		err = errors.New("the file is larger than 1 MiB")
	}
	return data, info.Mode().IsRegular(), err
}

// anchor takes a relative path in a file from the file's own folder. A glob
// can also match a host's or a limit's name, so only one with ./ or ../ is a path.
func anchor(s Setting, dir string) (string, error) {
	spec, _ := Lookup(s.Key) // The parser returns only known keys.
	isPath := spec.IsPath() || s.Key == Tolerate && (strings.HasPrefix(s.Value, "./") || strings.HasPrefix(s.Value, "../"))
	switch {
	case !isPath || s.Value == "" || s.Value[0] == '~' || filepath.IsAbs(s.Value):
		return s.Value, nil
	case s.Value[0] == '$':
		// Taken as a name, "$HOME/secret" would hide nothing and look as if it did.
		return "", fmt.Errorf("variables are not expanded in %q: use ~ for the home folder, or ./ for a name that starts with $", s.Value)
	}
	return filepath.Abs(filepath.Join(dir, s.Value))
}

// isRootPattern reports whether s is a relative pattern that stays in the root.
func isRootPattern(s Setting) bool {
	return (s.Key == Hide || s.Key == Protect) && resolve.HasWildcard(s.Value) && filepath.IsLocal(s.Value) && s.Value[0] != '~'
}

// isUnlinked reports whether path exists, and has no link in it.
func isUnlinked(path string) bool {
	real, err := filepath.EvalSymlinks(path)
	return err == nil && real == path
}

func expandHome(path string) (string, error) {
	if !strings.HasPrefix(path, "~") {
		return path, nil
	}
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return "", fmt.Errorf("only ~ and ~/ are expanded in %q: write the path in full, or ./ before a name that starts with ~", path)
	}
	home := callerHome()
	if home == "" {
		return "", fmt.Errorf("expand %q: the home folder is not known", path)
	}
	return filepath.Join(home, path[1:]), nil
}
