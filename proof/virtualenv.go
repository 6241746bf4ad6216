package proof

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/tree"
)

// virtualenv is one that lies in the target. It supplies packages, which are
// read in the copy, and never an interpreter or the name of a folder to grant.
type virtualenv struct {
	// name is its folder, relative to the target.
	name string
	// library is the folder below lib, such as python3.12.
	library string
}

// activeVirtualenv returns the target's, if its Python is the first in PATH.
func (w *workspace) activeVirtualenv() (virtualenv, bool) {
	for _, dir := range filepath.SplitList(searchPath(w.opts)) {
		if !exists(filepath.Join(dir, "python3")) && !exists(filepath.Join(dir, "python")) {
			continue
		}
		prefix, err := tree.Resolve(filepath.Dir(filepath.Clean(dir)))
		if err != nil || !tree.Contains(w.target, prefix) {
			break
		}
		name, _ := filepath.Rel(w.target, prefix)                // Both are absolute.
		libraries, _ := os.ReadDir(filepath.Join(prefix, "lib")) // Without any it is no virtualenv.
		for _, library := range slices.Backward(libraries) {
			if library.IsDir() && libraryName().MatchString(library.Name()) && isFolder(filepath.Join(prefix, "lib", library.Name(), "site-packages")) {
				return virtualenv{name, library.Name()}, true
			}
		}
		break
	}
	return virtualenv{}, false
}

// findBase finds a Python of the virtualenv's version, in PATH or where uv and pyenv keep theirs.
func (w *workspace) findBase(ctx context.Context, lang language, venv virtualenv) (interpreter, error) {
	search := []string{searchPath(w.opts)}
	if _, own := lookupEnv(w.opts.Command.Env, "PATH"); !own {
		search = append(search, managedPythons()...)
	}
	lang.programs = append([]string{venv.library}, lang.programs...)
	found, err := w.searchFor(ctx, lang, w.opts, strings.Join(search, string(filepath.ListSeparator)), func(found interpreter) bool {
		return found.fact("library") == venv.library
	})
	if err != nil {
		err = fmt.Errorf("%w; the virtualenv %q needs one outside the target", err, venv.name)
	}
	return found, err
}

func managedPythons() []string {
	var dirs []string
	for _, store := range []string{
		os.Getenv("UV_PYTHON_INSTALL_DIR"), os.ExpandEnv("$HOME/.local/share/uv/python"),
		os.ExpandEnv("$PYENV_ROOT/versions"), os.ExpandEnv("$HOME/.pyenv/versions"),
	} {
		versions, _ := os.ReadDir(store) // Most hosts have none.
		for _, version := range versions {
			dirs = append(dirs, filepath.Join(store, version.Name(), "bin"))
		}
	}
	return dirs
}

// repointVirtualenvs makes the scripts and editable installs of the copy's
// virtualenvs name the copy. As installed they name the target, which no patch changes.
func (w *workspace) repointVirtualenvs() error {
	python := w.tool("python")
	if python == nil || w.target == "" {
		return nil
	}
	files := map[string]string{}
	repoint := func(folder string, wanted func(name string) bool) {
		entries, _ := w.list(folder) // A control has none.
		for _, entry := range entries {
			if !entry.Type().IsRegular() || !wanted(entry.Name()) {
				continue
			}
			name := path.Join(folder, entry.Name())
			data, err := w.read(name, maxSiteFile)
			if err != nil || len(data) == maxSiteFile || slices.Contains(data, 0) {
				continue
			}
			if text := w.repoint(string(data)); text != string(data) {
				files[name] = text
			}
		}
	}
	for _, name := range []string{".venv", "venv", python.virtualenv} {
		if name == "" || !w.has(path.Join(name, "bin", "python")) {
			continue
		}
		repoint(path.Join(name, "bin"), func(string) bool { return true })
		libraries, _ := w.list(path.Join(name, "lib")) // Then it has no packages.
		for _, library := range libraries {
			if library.IsDir() {
				repoint(path.Join(name, "lib", library.Name(), "site-packages"), isEditableHook)
			}
		}
	}
	if len(files) == 0 {
		return nil
	}
	return w.write(files)
}
