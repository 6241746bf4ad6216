package proof

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// stem names what a trial adds to the copy of the target.
const stem = "confine_poc"

// language says how to run proofs in one language.
type language struct {
	// names are its spellings in a finding, in lower case. The first is the usual one.
	names []string
	// programs are looked for in PATH.
	programs []string
	// locate are arguments with which the program prints the real executable,
	// and then the folders of its installation, and facts as KEY=value.
	// Without them it is its own.
	locate []string
	env    []string
	// source is the file for a proof's code.
	source string
	// compiled says that the source is built first, as Go.
	compiled bool
	// extensions mark the target's files in this language, and load gives the
	// arguments that exit 0 if such a file loads.
	extensions []string
	load       func(file string) [][]string
}

func languages() []language {
	parse := func(file string) [][]string { return [][]string{{"-n", file}} }
	return []language{{
		names:      []string{"sh", "shell", "posix", "shellscript"},
		programs:   []string{"sh"},
		source:     stem + ".sh",
		extensions: []string{".sh"},
		load:       parse,
	}, {
		names:      []string{"bash"},
		programs:   []string{"bash"},
		source:     stem + ".sh",
		extensions: []string{".sh", ".bash"},
		load:       parse,
	}, {
		names:      []string{"python", "python3", "py"},
		programs:   []string{"python3", "python"},
		locate:     []string{"-I", "-S", "-B", "-c", locatePython},
		env:        []string{"PYTHONDONTWRITEBYTECODE=1"},
		source:     stem + ".py",
		extensions: []string{".py"},
		load: func(file string) [][]string {
			return [][]string{{"-c", parsePython, file}, {"-c", loadPython, file}}
		},
	}, {
		names:      []string{"js", "javascript", "node", "nodejs", "node.js", "ecmascript", "mjs", "cjs"},
		programs:   []string{"node", "nodejs"},
		locate:     []string{"-p", `const p = process.execPath; p + "\n" + require("path").resolve(p, "../..")`},
		source:     stem + ".cjs",
		extensions: []string{".js", ".cjs", ".mjs"},
		load: func(file string) [][]string {
			return [][]string{{"--check", file}, {"-e", loadJavaScript, file}}
		},
	}, {
		names:      []string{"go", "golang"},
		programs:   []string{"go"},
		locate:     []string{"list", "-f", "{{.Root}}/bin/go\n{{.Root}}", "unsafe"},
		env:        []string{"GOTOOLCHAIN=local", "GOPROXY=off", "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false -trimpath"},
		source:     stem + "/" + stem + ".go",
		compiled:   true,
		extensions: []string{".go"},
		load: func(file string) [][]string {
			return [][]string{{"build", "-C", filepath.Dir(file), "-o", os.DevNull}, {"build", "-o", os.DevNull, file}}
		},
	}}
}

func languageNamed(name string) (language, bool) {
	name = strings.ToLower(strings.TrimSpace(name))
	for _, lang := range languages() {
		if slices.Contains(lang.names, name) {
			return lang, true
		}
	}
	return language{}, false
}

const parsePython = `import sys
compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")`

// loadPython imports a file under the name that its packages give it. Each way
// of stopping early has an exit code of its own, so that a new one shows even
// in a script that fails anyway for want of arguments.
const loadPython = `import os, runpy, sys
path = os.path.abspath(sys.argv.pop())
folder, name = os.path.split(path[:-3])
package = []
while os.path.exists(os.path.join(folder, "__init__.py")) and folder != "/":
    folder, last = os.path.split(folder)
    package.insert(0, last)
sys.path.append(folder)
try:
    if package: __import__(".".join(package + [name]))
    else: runpy.run_path(path, run_name=name)
except ImportError: os._exit(3)
except NameError: os._exit(4)
except (IndexError, EOFError): os._exit(5)
except SystemExit as stop: os._exit(6 if stop.code else 7)
os._exit(0)`

const loadJavaScript = `const exit = process.exit.bind(process);
process.exit = code => exit(code ? 7 : 8);
import(require("url").pathToFileURL(process.argv.pop())).then(
  () => exit(0),
  e => exit(/MODULE_NOT_FOUND/.test(e && e.code) ? 3 : e instanceof ReferenceError ? 4 : e instanceof TypeError ? 5 : 6))`
