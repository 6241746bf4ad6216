package proof

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
)

// checkRemovals doubts a patch that takes away what the proof would have run.
func (w *workspace) checkRemovals(e edit, after trial) string {
	for _, name := range e.removed {
		bare := strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
		if len(e.written) == 0 || strings.Contains(w.poc.code, bare) || bytes.Contains(after.Stderr, []byte(bare)) {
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
func (w *workspace) checkLoading(ctx context.Context, e edit) string {
	if _, err := w.layPatched(ctx); err != nil { // The proof has had its hands on the last copy.
		return err.Error()
	}
	var failed []loadCheck
	passed := map[string]bool{}
	for _, check := range w.loadChecks(ctx, e.written) {
		check.patched = w.load(ctx, check)
		if !exitedWith(check.patched, 0) {
			failed = append(failed, check)
		} else {
			passed[check.file] = true
		}
	}
	if len(failed) == 0 {
		return ""
	}
	if err := w.lay(ctx, true); err != nil {
		return setupError(err).Error()
	}
	for _, check := range failed {
		if !w.has(check.file) {
			if !passed[check.file] {
				return check.failure("does not load")
			}
			continue
		}
		original := w.load(ctx, check)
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

func (w *workspace) loadChecks(ctx context.Context, files []string) []loadCheck {
	var checks []loadCheck
	for _, file := range files {
		program := w.shebang(file)
		for _, lang := range languages() {
			if !slices.Contains(lang.extensions, filepath.Ext(file)) && !slices.Contains(lang.programs, program) {
				continue
			}
			found, err := w.findInterpreter(ctx, lang, w.opts)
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
func (w *workspace) shebang(name string) string {
	head, _ := w.read(name, 256) // What cannot be read names no program.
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

func (w *workspace) load(ctx context.Context, check loadCheck) confine.Result {
	if check.tool.lang.compiled {
		w.compileStandard(ctx, check.tool, "./"+filepath.Dir(check.file))
		return w.execute(ctx, w.goCommand(check.tool, check.args...))
	}
	_ = w.repointVirtualenvs() // Without it, the file fails to load.
	return w.execute(ctx, w.commandWith(w.poc.env, check.tool, append([]string{check.tool.path}, check.args...)))
}
