package toolchain

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/tree"
)

// maxReopened bounds the entries that are looked at in one granted folder.
const maxReopened = 256

// reopened returns the caller's configuration that the policy grants by name: for
// each name at which a tool looks in HOME, the file. A folder counts file by
// file, so that a tool can still write beside them.
func (s Site) reopened() map[string]string {
	if s.Memo.reopened != nil {
		return s.Memo.reopened
	}
	files := map[string]string{}
	s.Memo.reopened = files
	for _, path := range s.Read {
		name := s.nameInHome(path)
		info, err := os.Stat(path)
		switch {
		case name == "" || err != nil || s.hidden(path):
		case info.Mode().IsRegular():
			files[name] = path
		case !s.Paths.Grantable(path) || name == ".pip" || strings.HasPrefix(name, ".config/"):
			for _, file := range s.filesIn(path) {
				files[name+"/"+file] = filepath.Join(path, file)
			}
		}
	}
	for name := range files {
		// Cargo is told of its home, and would find this as a second config.
		if strings.HasPrefix(name, ".cargo/config") || tree.CheckFiles(map[string]string{name: ""}) != nil {
			delete(files, name)
		}
	}
	return files
}

// nameInHome returns where a tool looks for path, if it is a dotfile of the caller's.
func (s Site) nameInHome(path string) string {
	for name, moved := range map[string]string{
		".npmrc":        s.npmUserConfig(),
		".gitconfig":    os.Getenv("GIT_CONFIG_GLOBAL"),
		".netrc":        os.Getenv("NETRC"),
		".pip/pip.conf": os.Getenv("PIP_CONFIG_FILE"),
	} {
		if sameName(path, cmp.Or(moved, s.home(name))) {
			return name
		}
	}
	if rest, ok := strings.CutPrefix(path, s.configHome()+"/"); ok && s.configHome() != "" {
		return ".config/" + rest
	}
	realHome, _ := filepath.EvalSymlinks(s.Home) // Without a home nothing lies in it.
	for _, home := range []string{s.Home, realHome} {
		if rest, ok := strings.CutPrefix(path, home+"/"); ok && home != "" && (strings.HasPrefix(rest, ".") || strings.HasPrefix(rest, "Library/")) {
			return rest
		}
	}
	return ""
}

// filesIn lists the files that a grant of dir opens. A store that lies deeper stays hidden.
func (s Site) filesIn(dir string) (names []string) {
	isStore, count := !s.Paths.Grantable(dir), 0
	// The walk skips what it cannot read and reports no error.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		if count++; count > maxReopened {
			return fs.SkipAll
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !s.hidden(path) && (isStore || s.Paths.Grantable(path)) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// hidden reports whether the policy hides path by name.
func (s Site) hidden(path string) bool {
	return slices.ContainsFunc(s.Hide, func(dir string) bool { return Within(path, dir) })
}

// sameName reports whether two paths lead to one name.
func sameName(a, b string) bool {
	realA, errA := filepath.EvalSymlinks(a)
	realB, errB := filepath.EvalSymlinks(b)
	return errA == nil && errB == nil && realA == realB
}
