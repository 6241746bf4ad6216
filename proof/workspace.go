package proof

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/tree"
)

const marker = "PROVEN"

// workspace is the folder in which one finding's runs take place, one after
// another. Each has a new root at the same path, so that the path does not tell
// a proof which run it is in.
type workspace struct {
	opts        Options
	engine      engine.Options
	poc         concept
	lang        language
	interpreter interpreter
	// tools are the other interpreters that the proof's code names.
	tools []tool
	// target is resolved, or empty.
	target string
	dir    string
	// replaced lists the target's files that the proof's own took the place of.
	replaced []string
	// suspect reports a failure for which the host may be to blame.
	suspect bool
}

type tool struct {
	lang language
	interpreter
}

// errSetup marks a failure to prepare a run.
var errSetup = errors.New("set-up failed")

func setupError(err error) error { return fmt.Errorf("%w: %w", errSetup, err) }

// open finds the interpreters and makes the folder.
func (w *workspace) open(ctx context.Context) error {
	poc, opts := w.poc, w.opts
	var known bool
	w.lang, known = languageNamed(poc.lang)
	if !known {
		return fmt.Errorf("unknown language %.40q: use sh, bash, python, js or go", poc.lang)
	}
	var err error
	w.interpreter, err = w.findInterpreter(ctx, w.lang, opts)
	if err != nil {
		return err
	}
	if err := checkLinks(opts); err != nil {
		return setupError(err)
	}
	w.findTools(ctx)
	temp, err := tree.Resolve(cmp.Or(opts.TempDir, os.TempDir()))
	if err != nil {
		return setupError(err)
	}
	if opts.Target != "" {
		w.target, err = tree.Resolve(opts.Target)
		if err != nil {
			return setupError(err)
		}
		if tree.Contains(w.target, temp) {
			return setupError(fmt.Errorf("the target holds the temporary folder %q: set TMPDIR to one outside it", temp))
		}
	}
	w.dir, err = os.MkdirTemp(temp, "confine-proof-")
	if err != nil {
		return setupError(err)
	}
	w.hideStores(ctx)
	return w.movePatterns()
}

// movePatterns matches patterns in the target, so that its copy is made without what they hide.
func (w *workspace) movePatterns() error {
	if w.target == "" {
		return nil
	}
	policy := &w.opts.Command.Policy
	for kind, values := range map[resolve.Kind]*[]string{resolve.Hide: &policy.Hide, resolve.Protect: &policy.Protect} {
		moved, failure := resolve.Move(kind, *values, w.target, w.root())
		if failure != nil {
			return setupError(errors.New(failure.Message))
		}
		*values = slices.Concat(moved.Paths, moved.Matches, moved.Patterns)
	}
	return nil
}

// checkLinks refuses a path that an earlier proof, or the target's author, could
// have redirected. A run sees only the copy, and so cannot tell.
func checkLinks(opts Options) error {
	policy := opts.Command.Policy
	untrusted := slices.Clone(policy.Write)
	var target []string
	if opts.Target != "" {
		target, untrusted = []string{opts.Target}, append(untrusted, opts.Target)
	}
	for _, group := range []struct {
		flag  resolve.Kind
		paths []string
	}{
		{"target", target}, {resolve.Write, policy.Write}, {resolve.Read, policy.Read},
		{resolve.Socket, policy.AllowSockets}, {resolve.Device, policy.AllowDevices},
	} {
		for _, path := range group.paths {
			if _, err := os.Stat(path); err != nil {
				continue // What leads nowhere grants nothing.
			}
			if failure := hint.ForLink(resolve.CheckLinks(group.flag, path, untrusted)); failure != nil {
				return fmt.Errorf("%s (%s)", failure.Message, failure.Hint)
			}
		}
	}
	return nil
}

// hideStores keeps the target's credential stores out of the copy, where no built-in rule names them.
func (w *workspace) hideStores(ctx context.Context) {
	if w.target == "" {
		return
	}
	template := &w.opts.Command
	asked := confine.Command{Root: w.dir, Backend: confine.BackendDisabled, Policy: confine.Policy{Read: template.Policy.Read}}
	for _, rule := range confine.Explain(ctx, asked).Rules {
		if rule.Kind == confine.RuleHide && rule.Path != w.target && tree.Contains(w.target, rule.Path) {
			template.Policy.Hide = append(slices.Clip(template.Policy.Hide), rule.Path)
		}
	}
}

// findTools lets a proof start a program in another language, as a shell
// proof that runs "node app.js" does.
func (w *workspace) findTools(ctx context.Context) {
	words := strings.FieldsFunc(w.poc.code, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for _, lang := range languages() {
		named := slices.ContainsFunc(lang.programs, func(program string) bool { return slices.Contains(words, program) })
		if !named || lang.locate == nil || lang.names[0] == w.lang.names[0] {
			continue
		}
		// The word may mean something else, so a missing program is the proof's to report.
		if found, err := w.findInterpreter(ctx, lang, w.opts); err == nil {
			w.tools = append(w.tools, tool{lang, found})
		}
	}
}

func (w *workspace) close() {
	_ = tree.Remove(w.dir) // What stays is litter in the temporary folder, and no part of a verdict.
}

func (w *workspace) root() string { return filepath.Join(w.dir, "root") }
