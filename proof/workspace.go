package proof

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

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
	batch  *batch
	// leave ends the workspace's use of the batch.
	leave func()
	laid  laid
	// misled reports that an overlay did not behave as a copy would. With copiesOnly none is used.
	misled, copiesOnly bool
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
	w.batch, w.leave, err = joinBatch(ctx, opts)
	if err != nil {
		return setupError(err)
	}
	w.dir, err = os.MkdirTemp(w.batch.folder.Path, "proof-")
	if err != nil {
		w.leave()
		return setupError(err)
	}
	w.target = w.batch.target
	w.opts.Command.Policy.Hide, w.opts.Command.Policy.Protect = w.batch.hide.in(w.root()), w.batch.protect.in(w.root())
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

// findTools lets a proof start a program in another language, as a shell
// proof that runs "node app.js" does.
func (w *workspace) findTools(ctx context.Context) {
	words := strings.FieldsFunc(w.poc.code+"\n"+w.poc.benign, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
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
	w.giveBack()
	_ = tree.Remove(w.dir) // What stays goes with the batch's folder.
	w.leave()
}

func (w *workspace) root() string { return filepath.Join(w.dir, "root") }
