package proof

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/findings"
)

const (
	// standardTimeout bounds the compiling of Go's own packages.
	standardTimeout = 10 * time.Minute
	maxGoSource     = 4 << 20
)

// standardTurn lets one finding at a time compile standard packages, so that
// the others find them in the cache.
var standardTurn = make(chan struct{}, 1)

// buildGo compiles apart from running, because "go run" gives one exit code
// for every failure, a compiler's included.
func (w *workspace) buildGo(ctx context.Context, source, binary string) confine.Result {
	compiler := tool{w.lang, w.interpreter}
	build := func(what string) confine.Result {
		w.compileStandard(ctx, compiler, what)
		return w.execute(ctx, w.goCommand(compiler, "build", "-o", binary, what))
	}
	alone := build(source)
	if !exitedWith(alone, 1) || !strings.Contains(string(alone.Stderr), "undefined: ") {
		return alone
	}
	// A main package cannot be imported, so a proof that names its functions joins it.
	if joined := w.mainPackage(); len(joined) == 0 || w.write(joined) != nil {
		return alone
	}
	return build("./" + stem)
}

// compileStandard fills the cache with the standard packages that a program
// needs. They are no finding's work, so they do not count against its limits.
// If this fails, the build that follows says why.
func (w *workspace) compileStandard(ctx context.Context, compiler tool, what string) {
	listed := w.execute(ctx, w.goCommand(compiler, "list", "-e", "-deps", "-f", "{{if .Standard}}{{.ImportPath}}{{end}}", what))
	packages := slices.DeleteFunc(strings.Fields(string(listed.Stdout)), func(name string) bool { return strings.HasPrefix(name, "vendor/") })
	if !exitedWith(listed, 0) || len(packages) == 0 {
		return
	}
	cmd := w.goCommand(compiler, append([]string{"build", "--"}, packages...)...)
	cmd.Limits = confine.Limits{Timeout: standardTimeout, MaxMemory: max(cmd.Limits.MaxMemory, findings.ProofDefaults().Limits.MaxMemory)}
	select {
	case standardTurn <- struct{}{}:
		w.execute(ctx, cmd)
		<-standardTurn
	case <-ctx.Done():
	}
}

// goCommand may use the build cache. That serves other runs, so only the
// compiler, and never the proof, may write to it.
func (w *workspace) goCommand(compiler tool, args ...string) confine.Command {
	cache := filepath.Join(w.dir, "cache")
	if w.opts.BuildCache != "" {
		cache, _ = filepath.Abs(w.opts.BuildCache) // The run refuses an empty grant.
	}
	_ = os.Mkdir(cache, 0o700) // It exists already, or the run refuses a missing grant.
	cmd := w.command(compiler, append([]string{compiler.path}, args...)...)
	cmd.Env = append(cmd.Env, "GOCACHE="+cache)
	cmd.Policy.Write = append(cmd.Policy.Write, cache)

	switch { // Go must not look for a module above the root.
	case w.has("go.work"):
	case w.has("go.mod"):
		cmd.Env = append(cmd.Env, "GOWORK=off")
	default:
		cmd.Env = append(cmd.Env, "GO111MODULE=off")
	}
	return cmd
}

// mainPackage returns the main package at the top of the root as files of the
// proof's own package, with their func main made nameless.
func (w *workspace) mainPackage() map[string]string {
	entries, _ := w.list(".") // What is left out, the compiler reports as undefined.
	files := map[string]string{}
	for _, entry := range entries {
		if path.Ext(entry.Name()) != ".go" || strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		data, err := w.read(entry.Name(), maxGoSource)
		text := "\n" + string(data)
		if err == nil && strings.Contains(text, "\npackage main") {
			files[path.Join(stem, entry.Name())] = strings.Replace(text, "\nfunc main()", "\nfunc _()", 1)[1:]
		}
	}
	return files
}
