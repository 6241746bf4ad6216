package proof

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/scratch"
	"github.com/confine/confine/internal/tree"
)

const systemPath = "/usr/local/bin:/usr/bin:/bin"

// interpreter is a program and what it must read in order to start.
type interpreter struct {
	path string
	read []string
	// said is all that it printed when asked where it lives.
	said []string
	// virtualenv is the target's that it draws on, relative to the root, or empty.
	virtualenv string
}

// facts returns the values of the interpreter's KEY=value lines.
func (i interpreter) facts(key string) []string {
	var values []string
	for _, line := range i.said {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			values = append(values, value)
		}
	}
	return values
}

func (i interpreter) fact(key string) string { return cmp.Or(i.facts(key)...) }

// located holds each interpreter that has said where it lives, by its place in PATH.
var located sync.Map

// findInterpreter returns the first of a language's programs that works, in
// the PATH that the template sets or else in the caller's.
func (w *workspace) findInterpreter(ctx context.Context, lang language, opts Options) (interpreter, error) {
	if own := w.tool(lang.names[0]); own != nil && lang.locate != nil {
		return *own, nil
	}
	return w.searchFor(ctx, lang, opts, searchPath(opts), func(interpreter) bool { return true })
}

func searchPath(opts Options) string {
	if own, ok := lookupEnv(opts.Command.Env, "PATH"); ok {
		return own
	}
	return os.Getenv("PATH") + string(filepath.ListSeparator) + systemPath
}

func (w *workspace) searchFor(ctx context.Context, lang language, opts Options, search string, suits func(interpreter) bool) (interpreter, error) {
	search = trimPath(search, opts)
	failure := fmt.Errorf("missing interpreter: %s is not in PATH", lang.programs[0])
	for _, program := range lang.programs {
		for _, dir := range filepath.SplitList(search) {
			path := filepath.Join(dir, program)
			if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 || untrusted(path, opts) {
				continue
			}
			if lang.locate == nil {
				return interpreter{path: path, read: []string{path}}, nil
			}
			known, ok := located.Load(path)
			if !ok {
				found, err := w.locate(ctx, lang, path, search, opts)
				if err != nil {
					failure = err
					continue
				}
				known, _ = located.LoadOrStore(path, found)
			}
			if found := known.(interpreter); suits(found) {
				return found, nil
			}
		}
	}
	return interpreter{}, failure
}

func lookupEnv(env []string, name string) (string, bool) {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// locate asks a program where it is installed, since what PATH holds may be a
// version manager's shim. A shim needs the caller's home and settings, so this
// run reads the host. It is in an empty folder, and sees nothing of a finding.
func (w *workspace) locate(ctx context.Context, lang language, path, search string, opts Options) (interpreter, error) {
	folder, err := scratch.Make(cmp.Or(opts.TempDir, os.TempDir()), rand.Text())
	if err != nil {
		return interpreter{}, setupError(err)
	}
	defer folder.Remove() //nolint:errcheck // What stays, the next process removes.
	root := folder.Path
	env := append([]string{"PATH=" + search + ":" + trimPath(systemPath, opts), "GOCACHE=" + root, "GO111MODULE=off"}, lang.env...)
	for _, pair := range os.Environ() {
		for _, prefix := range []string{"HOME=", "GOROOT=", "PYENV_", "NODENV_", "GOENV_", "ASDF_", "MISE_", "VOLTA_", "XDG_"} {
			if strings.HasPrefix(pair, prefix) {
				env = append(env, pair)
			}
		}
	}
	run := w.execute(ctx, confine.Command{
		Args: append([]string{path}, lang.locate...), Root: root, Env: env, Backend: opts.Command.Backend,
		Limits: confine.Limits{Timeout: 30 * time.Second, MaxOutput: 64 << 10},
	})
	if run.Reason != nil && run.Reason.Code != confine.ReasonNotFound && run.Reason.Code != confine.ReasonNotExecutable {
		return interpreter{}, errors.New(mishap(run))
	}
	lines := strings.Split(strings.TrimSpace(string(run.Stdout)), "\n")
	if run.ExitCode == nil || *run.ExitCode != 0 || !filepath.IsAbs(lines[0]) {
		return interpreter{}, fmt.Errorf("missing interpreter: %s does not work: %s", path, lastLine(string(run.Stderr)))
	}
	folders := slices.DeleteFunc(slices.Clone(lines[1:]), holdsMore)
	return interpreter{path: lines[0], read: append(lines[:1:1], folders...), said: lines}, nil
}

// holdsMore reports whether a folder is more than an installation, as it is
// for a program in ~/bin or ~/.local/bin.
func holdsMore(dir string) bool {
	real, err := filepath.EvalSymlinks(dir)
	if err != nil || !filepath.IsAbs(real) || real == filepath.Dir(real) || filepath.Base(real) == ".local" {
		return true
	}
	for _, private := range []string{os.Getenv("HOME"), os.TempDir()} {
		if private, err := filepath.EvalSymlinks(private); err == nil && tree.Contains(real, private) {
			return true
		}
	}
	return false
}
