package proof

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/tree"
)

// checkRemovals doubts a patch that takes away what the proof would have run.
func (b *bench) checkRemovals(e edit, after trial) string {
	for _, name := range e.removed {
		bare := strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
		if len(e.written) == 0 || strings.Contains(b.poc.code, bare) || bytes.Contains(after.Stderr, []byte(bare)) {
			return fmt.Sprintf("no marker appears, but %q is gone, so the target may be broken", name)
		}
	}
	return ""
}

// loadCheck is one way of loading one file.
type loadCheck struct {
	file string
	tool tool
	args []string
	// patched is its outcome on the patched copy.
	patched confine.Result
}

// checkLoading loads each file that the patch wrote, because a proof that
// swallows errors ends the same way whether the target is mended or broken. A
// failure counts unless the file failed in the same way before the patch. A new
// file counts if it passes no check, as it may not be meant to run on its own.
func (b *bench) checkLoading(ctx context.Context, e edit) string {
	if _, err := b.layPatched(ctx); err != nil { // The proof has had its hands on the last copy.
		return err.Error()
	}
	var failed []loadCheck
	passed := map[string]bool{}
	for _, check := range b.loadChecks(ctx, e.written) {
		check.patched = b.load(ctx, check)
		if !exitedWith(check.patched, 0) {
			failed = append(failed, check)
		} else {
			passed[check.file] = true
		}
	}
	if len(failed) == 0 {
		return ""
	}
	if err := b.lay(ctx, true); err != nil {
		return setupError(err).Error()
	}
	for _, check := range failed {
		if !exists(filepath.Join(b.root(), check.file)) {
			if !passed[check.file] {
				return check.failure("does not load")
			}
			continue
		}
		original := b.load(ctx, check)
		alike := original.TimedOut && check.patched.TimedOut ||
			check.patched.ExitCode != nil && exitedWith(original, *check.patched.ExitCode)
		if !alike {
			return check.failure("no longer loads")
		}
	}
	return ""
}

func (c loadCheck) failure(what string) string {
	why := cmp.Or(mishap(c.patched), complaint(string(c.patched.Stderr)))
	return strings.TrimSuffix(fmt.Sprintf("no marker appears, but %q %s: %s", c.file, what, why), ": ")
}

func (b *bench) loadChecks(ctx context.Context, files []string) []loadCheck {
	var checks []loadCheck
	for _, file := range files {
		program := b.shebang(file)
		for _, lang := range languages() {
			if !slices.Contains(lang.extensions, filepath.Ext(file)) && !slices.Contains(lang.programs, program) {
				continue
			}
			found, err := findInterpreter(ctx, lang, b.opts)
			if err != nil {
				continue // Then the proof has not run this file either.
			}
			for _, args := range lang.load("./" + file) {
				checks = append(checks, loadCheck{file: file, tool: tool{lang, found}, args: args})
			}
		}
	}
	return checks
}

// shebang returns the name of the program on a file's #! line, if it has one.
func (b *bench) shebang(name string) string {
	root, err := os.OpenRoot(b.root())
	if err != nil {
		return ""
	}
	defer root.Close()
	file, err := tree.Open(root, name)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 256)) // What cannot be read names no program.
	line, _, _ := strings.Cut(string(head), "\n")
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		for _, word := range strings.Fields(rest) {
			word = filepath.Base(word)
			if word != "env" && !strings.HasPrefix(word, "-") {
				return word
			}
		}
	}
	return ""
}

func (b *bench) load(ctx context.Context, check loadCheck) confine.Result {
	if check.tool.lang.compiled {
		b.compileStandard(ctx, check.tool, "./"+filepath.Dir(check.file))
		return confine.Run(ctx, b.goCommand(check.tool, check.args...))
	}
	return confine.Run(ctx, b.command(check.tool, append([]string{check.tool.path}, check.args...)...))
}
