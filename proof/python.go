package proof

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/confine/confine/internal/tree"
)

// locatePython runs without the site module's start-up, and so finds the
// virtualenv itself. An editable install would otherwise have it import the
// target's sitecustomize.py, which could print any folder to be granted.
const locatePython = `import os, site, sys
if sys.version_info[0] < 3: sys.exit("Python 2")
real, prefix, settings = os.path.realpath(sys.executable), os.path.dirname(os.path.dirname(sys.executable)), {}
sys.prefix = sys.base_prefix
own = system = site.getsitepackages([sys.base_prefix])
if os.path.isfile(prefix + "/pyvenv.cfg"):
    for line in open(prefix + "/pyvenv.cfg", encoding="utf-8"):
        key, _, value = line.partition("=")
        settings[key.strip().lower()] = value.strip()
    sys.prefix = prefix
    own = site.getsitepackages([prefix]) + (system if settings.get("include-system-site-packages", "true").lower() == "true" else [])
library = os.path.dirname(os.__file__)
print("\n".join([sys.executable, sys.prefix, sys.base_prefix, library,
    "real=" + real, "home=" + settings.get("home", os.path.dirname(real)), "library=" + os.path.basename(library)]
    + ["site=" + path for path in own] + ["system=" + path for path in system]))`

// maxSiteFile bounds a file that may name the target: a path file, a finder or a script.
const maxSiteFile = 1 << 20

var (
	libraryName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(python|pypy)3\.\d+t?$`) })
	systemSites = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?im)^include-system-site-packages\s*=\s*true`)
	})
)

// preparePython has Python import from the copy whatever it would import from
// the target. It stands a small virtualenv, which no proof can write to, in
// front of a trusted interpreter, so that child processes get it too.
func (w *workspace) preparePython(ctx context.Context) error {
	if w.target == "" {
		return nil
	}
	lang, _ := languageNamed("python")
	venv, active := w.activeVirtualenv()
	// A shell proof may call a virtualenv's scripts without naming Python.
	if w.tool("python") == nil && w.lang.locate == nil && (active || os.Getenv("VIRTUAL_ENV") != "") {
		if found, err := w.findInterpreter(ctx, lang, w.opts); err == nil {
			w.tools = append(w.tools, tool{lang, found})
		}
	}
	python := w.tool("python")
	if python == nil {
		return nil
	}
	base, sites, bin := *python, python.facts("site"), filepath.Dir(python.path)
	var first string
	if active {
		var err error
		if base, err = w.findBase(ctx, lang, venv); err != nil {
			if python != &w.interpreter {
				return nil // The proof may not need it, and says so if it does.
			}
			return err
		}
		sites, bin = nil, filepath.Join(w.target, venv.name, "bin")
		if systemSites().MatchString(readHead(w.target, filepath.Join(venv.name, "pyvenv.cfg"), maxSiteFile)) {
			sites = base.facts("system")
		}
		first = "import site; site.addsitedir(" + strconv.Quote(filepath.Join(w.root(), venv.name, "lib", venv.library, "site-packages")) + ")\n"
	}
	paths, modules, editable := w.mirrorSites(sites)
	if !active && !editable {
		return nil
	}

	prefix := filepath.Join(w.dir, "python")
	packages := "lib/" + base.fact("library") + "/site-packages/"
	files := w.wrapScripts(bin, prefix+"/bin/python")
	files["pyvenv.cfg"] = "home = " + base.fact("home") + "\ninclude-system-site-packages = false\n"
	files[packages+"confine.pth"] = first + paths
	for name, code := range modules {
		files[packages+name] = code
	}
	err := errors.Join(os.MkdirAll(prefix+"/bin", 0o700), tree.WriteFiles(prefix, files))
	for _, name := range []string{"python", "python3", base.fact("library")} {
		err = errors.Join(err, os.Symlink(base.fact("real"), filepath.Join(prefix, "bin", name)))
	}
	if err != nil {
		return setupError(err)
	}
	*python = interpreter{path: prefix + "/bin/python", read: append(slices.Clip(base.read), prefix), virtualenv: venv.name}
	return nil
}

// tool returns the workspace's interpreter for a language, or nil.
func (w *workspace) tool(name string) *interpreter {
	if w.interpreter.path != "" && w.lang.names[0] == name {
		return &w.interpreter
	}
	for i := range w.tools {
		if w.tools[i].lang.names[0] == name {
			return &w.tools[i].interpreter
		}
	}
	return nil
}

// mirrorSites returns one path file that does what the sites' own do, and the
// finders that those import, with the copy in place of the target.
func (w *workspace) mirrorSites(sites []string) (paths string, modules map[string]string, editable bool) {
	var lines []string
	modules = map[string]string{}
	for _, site := range sites {
		entries, err := os.ReadDir(site)
		if err != nil {
			continue // Python lists sites that do not exist.
		}
		lines = append(lines, site)
		own := map[string]string{}
		for _, entry := range entries {
			name := entry.Name()
			if !isEditableHook(name) {
				continue
			}
			text := readHead(site, name, maxSiteFile)
			switch filepath.Ext(name) {
			case ".pth":
				lines = append(lines, pathLines(site, text)...)
			case ".py":
				if moved := w.repoint(text); moved != text {
					own[name] = moved
				}
			}
		}
		maps.Copy(own, modules) // An earlier site's module wins.
		modules = own
	}
	original := strings.Join(lines, "\n") + "\n"
	paths = w.repoint(original)
	return paths, modules, paths != original || len(modules) > 0
}

// pathLines returns a path file's lines in a form that holds in any folder.
func pathLines(site, text string) []string {
	var lines []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		switch line = strings.TrimRight(line, " \t\r\n"); {
		case line == "" || line[0] == '#':
			continue
		case strings.HasPrefix(line, "import ") || strings.HasPrefix(line, "import\t"):
			// This is how setuptools' namespace packages find their site.
			line = strings.ReplaceAll(line, "sys._getframe(1).f_locals['sitedir']", strconv.Quote(site))
		default:
			if !filepath.IsAbs(line) {
				line = filepath.Join(site, line)
			}
			if real, err := tree.Resolve(line); err == nil {
				line = real
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// isEditableHook reports whether an editable install may keep a path in this
// file of site-packages. Every build tool begins its finder's name with "_".
func isEditableHook(name string) bool {
	extension := filepath.Ext(name)
	return name[0] != '.' && (extension == ".pth" || extension == ".egg-link" || extension == ".py" && name[0] == '_')
}

// wrapScripts returns a wrapper for each script in bin that would start bin's own Python.
func (w *workspace) wrapScripts(bin, python string) map[string]string {
	const firstLines = 512
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	files := map[string]string{}
	entries, _ := os.ReadDir(bin) // Then there is nothing to wrap.
	for _, entry := range entries {
		head := readHead(bin, entry.Name(), firstLines)
		if !libraryName().MatchString(entry.Name()) && !slices.Contains([]string{"python", "python3"}, entry.Name()) &&
			strings.HasPrefix(head, "#!") && strings.Contains(head, "/bin/python") {
			files["bin/"+entry.Name()] = "#!/bin/sh\nexec " + quote(python) + " " + quote(w.repoint(filepath.Join(bin, entry.Name()))) + ` "$@"` + "\n"
		}
	}
	return files
}

// repoint puts the copy's path in place of the target's, under either of its spellings.
func (w *workspace) repoint(text string) string {
	given, _ := filepath.Abs(w.opts.Target) // It has been resolved once.
	for _, target := range []string{w.target, given} {
		if !strings.Contains(text, target) {
			continue
		}
		whole, err := regexp.Compile(`(?m)(^|[\s'"!=:(])` + regexp.QuoteMeta(target) + `($|[/'":\r])`)
		if err == nil { // A name that is not UTF-8 is in no Python source either.
			text = whole.ReplaceAllString(text, "${1}"+strings.ReplaceAll(w.root(), "$", "$$")+"${2}")
		}
	}
	return text
}

// readHead returns the start of a regular file that lies in dir, or nothing.
func readHead(dir, name string, limit int64) string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return ""
	}
	defer root.Close()
	file, err := tree.Open(root, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, limit)) // What cannot be read names no path.
	return string(data)
}
