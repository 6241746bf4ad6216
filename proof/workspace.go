package proof

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/text"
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

// lay makes a new root that holds the proof's files and, if asked, the target.
func (w *workspace) lay(ctx context.Context, withTarget bool) error {
	if err := errors.Join(tree.Remove(w.root()), os.Mkdir(w.root(), 0o700)); err != nil {
		return err
	}
	if w.target == "" && !withTarget {
		return nil // The proof's files stand for the target.
	}
	if w.target != "" && withTarget {
		// A rule hides a path in this copy alone, and a proof may be able to read another's.
		hidden := tree.Mirror(w.opts.Command.Policy.Hide, w.target, w.root())
		if err := tree.Copy(ctx, w.root(), w.target, hidden...); err != nil {
			return err
		}
		if err := tree.Unlock(w.root()); err != nil {
			return err
		}
		w.replaced = slices.DeleteFunc(slices.Sorted(maps.Keys(w.poc.files)), func(name string) bool {
			return !exists(filepath.Join(w.root(), name))
		})
	}
	return tree.WriteFiles(w.root(), w.poc.files)
}

// command is the template, set to run a tool in the root.
func (w *workspace) command(main tool, args ...string) confine.Command {
	template := w.opts.Command
	cmd := confine.Command{Args: args, Root: w.root(), Policy: template.Policy, Limits: template.Limits, Backend: template.Backend}
	defaults := findings.ProofDefaults()
	cmd.Limits.Timeout = cmp.Or(cmd.Limits.Timeout, defaults.Limits.Timeout)
	cmd.Limits.MaxMemory = cmp.Or(cmd.Limits.MaxMemory, defaults.Limits.MaxMemory)
	cmd.Limits.MaxOutput = cmp.Or(cmd.Limits.MaxOutput, defaults.Limits.MaxOutput)

	policy := &cmd.Policy
	policy.ReadScope = cmp.Or(policy.ReadScope, defaults.Policy.ReadScope)
	policy.Scratch = true
	policy.GitWorktree = false // The copy's .git file names the target's repository.
	policy.Read, policy.Write = slices.Clone(policy.Read), slices.Clone(policy.Write)
	if w.target != "" {
		policy.Hide = slices.Concat(policy.Hide, tree.Mirror(policy.Hide, w.target, w.root()))
		policy.Protect = slices.Concat(policy.Protect, w.protectedInCopy())
		if tree.Overlaps(policy.Write, w.target) {
			policy.Protect = append(policy.Protect, w.target)
		}
	}

	var path []string
	for _, t := range append([]tool{main}, w.tools...) {
		policy.Read = append(policy.Read, t.read...)
		cmd.Env = append(cmd.Env, t.lang.env...)
		if t.lang.locate != nil {
			path = append(path, filepath.Dir(t.path))
		}
		if t.lang.names[0] == "js" {
			policy.Read = append(policy.Read, w.packageFence())
		}
	}
	search, ok := lookupEnv(template.Env, "PATH")
	if !ok {
		search = systemPath + ":/usr/local/sbin:/usr/sbin:/sbin"
	}
	cmd.Env = append(slices.Concat(cmd.Env, template.Env), "PATH="+strings.Join(append(path, search), ":"))
	return cmd
}

// protectedInCopy leaves out what the target has and this root lacks, as a
// control's does, because a run refuses to protect a missing path.
func (w *workspace) protectedInCopy() []string {
	var paths []string
	for _, path := range w.opts.Command.Policy.Protect {
		for _, copied := range tree.Mirror([]string{path}, w.target, w.root()) {
			if exists(copied) || !exists(path) {
				paths = append(paths, copied)
			}
		}
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// packageFence ends Node's search for a package.json just above the root.
func (w *workspace) packageFence() string {
	path := filepath.Join(w.dir, "package.json")
	_ = os.WriteFile(path, []byte("{}\n"), 0o600) // Without it Node looks further up, and a refusal there is reported.
	return path
}

// execute is the one way in which a workspace runs a command.
func (w *workspace) execute(ctx context.Context, cmd confine.Command) confine.Result {
	result := extended.Run(ctx, cmd, w.engine)
	if result.Reason != nil && !slices.Contains([]confine.ReasonCode{
		confine.ReasonNotFound, confine.ReasonNotExecutable, confine.ReasonCanceled,
	}, result.Reason.Code) {
		w.suspect = true
	}
	return result
}

// trial is one run of the proof.
type trial struct {
	confine.Result
	// unbuilt reports that the Result is the compiler's, and the proof did not run.
	unbuilt bool
	marked  bool
}

// run runs the proof in the root as it has been laid.
func (w *workspace) run(ctx context.Context) (trial, error) {
	source := w.lang.source(w.poc.code)
	code := string(text.Decode([]byte(w.poc.code)))
	if strings.Count(code, "\r\n") == strings.Count(code, "\n") {
		code = strings.ReplaceAll(code, "\r\n", "\n") // A shell would create "PROVEN\r".
	}
	if err := tree.WriteFiles(w.root(), map[string]string{source: code}); err != nil {
		return trial{}, err
	}
	main, args := tool{w.lang, w.interpreter}, []string{w.interpreter.path, source}
	if w.lang.compiled {
		args = []string{filepath.Join(w.root(), stem, stem)}
		if built := w.buildGo(ctx, source, args[0]); !exitedWith(built, 0) {
			return trial{Result: built, unbuilt: true}, nil
		}
	}
	// Last, so that nothing but the proof can have made the marker.
	if err := tree.Remove(filepath.Join(w.root(), marker)); err != nil {
		return trial{}, err
	}
	root, err := os.OpenRoot(w.root())
	if err != nil {
		return trial{}, err
	}
	defer root.Close()
	folder, err := root.Open(".")
	if err != nil {
		return trial{}, err
	}
	defer folder.Close()

	result := w.execute(ctx, w.command(main, args...))

	// A proof could close its folder to hide the marker from the control. The
	// marker is never opened: it may be a link, a FIFO, or huge.
	if err := folder.Chmod(0o700); err != nil {
		return trial{}, err
	}
	info, err := root.Lstat(marker)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return trial{}, err
	}
	return trial{Result: result, marked: err == nil && info.Mode().IsRegular()}, nil
}

func exitedWith(run confine.Result, code int) bool {
	return run.Reason == nil && run.ExitCode != nil && *run.ExitCode == code
}
