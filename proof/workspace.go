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
	"time"
	"unicode"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/tree"
)

const (
	marker         = "PROVEN"
	defaultTimeout = 45 * time.Second
	defaultMemory  = 2 << 30
)

// bench is the folder in which one finding's runs take place, one after
// another. Each has a new root at the same path, so that the path does not tell
// a proof which run it is in.
type bench struct {
	opts        Options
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
}

type tool struct {
	lang language
	interpreter
}

func setupError(err error) error { return fmt.Errorf("set-up failed: %w", err) }

func newBench(ctx context.Context, poc concept, opts Options) (*bench, error) {
	b := &bench{opts: opts, poc: poc}
	var known bool
	b.lang, known = languageNamed(poc.lang)
	if !known {
		return nil, fmt.Errorf("unknown language %.40q: use sh, bash, python, js or go", poc.lang)
	}
	var err error
	b.interpreter, err = findInterpreter(ctx, b.lang, opts)
	if err != nil {
		return nil, err
	}
	if err := checkLinks(opts); err != nil {
		return nil, setupError(err)
	}
	b.findTools(ctx)
	temp, err := tree.Resolve(cmp.Or(opts.TempDir, os.TempDir()))
	if err != nil {
		return nil, setupError(err)
	}
	if opts.Target != "" {
		b.target, err = tree.Resolve(opts.Target)
		if err != nil {
			return nil, setupError(err)
		}
		if tree.Contains(b.target, temp) {
			return nil, setupError(fmt.Errorf("the target holds the temporary folder %q: set TMPDIR to one outside it", temp))
		}
	}
	b.dir, err = os.MkdirTemp(temp, "confine-proof-")
	if err != nil {
		return nil, setupError(err)
	}
	b.hideStores(ctx)
	return b, nil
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
func (b *bench) hideStores(ctx context.Context) {
	if b.target == "" {
		return
	}
	template := &b.opts.Command
	asked := confine.Command{Root: b.dir, Backend: confine.BackendDisabled, Policy: confine.Policy{Read: template.Policy.Read}}
	for _, rule := range confine.Explain(ctx, asked).Rules {
		if rule.Kind == confine.RuleHide && rule.Path != b.target && tree.Contains(b.target, rule.Path) {
			template.Policy.Hide = append(slices.Clip(template.Policy.Hide), rule.Path)
		}
	}
}

// findTools lets a proof start a program in another language, as a shell
// proof that runs "node app.js" does.
func (b *bench) findTools(ctx context.Context) {
	words := strings.FieldsFunc(b.poc.code, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for _, lang := range languages() {
		named := slices.ContainsFunc(lang.programs, func(program string) bool { return slices.Contains(words, program) })
		if !named || lang.locate == nil || lang.names[0] == b.lang.names[0] {
			continue
		}
		// The word may mean something else, so a missing program is the proof's to report.
		if found, err := findInterpreter(ctx, lang, b.opts); err == nil {
			b.tools = append(b.tools, tool{lang, found})
		}
	}
}

func (b *bench) close() {
	_ = tree.Remove(b.dir) // What stays is litter in the temporary folder, and no part of a verdict.
}

func (b *bench) root() string { return filepath.Join(b.dir, "root") }

// lay makes a new root that holds the proof's files and, if asked, the target.
func (b *bench) lay(ctx context.Context, withTarget bool) error {
	if err := errors.Join(tree.Remove(b.root()), os.Mkdir(b.root(), 0o700)); err != nil {
		return err
	}
	if b.target == "" && !withTarget {
		return nil // The proof's files stand for the target.
	}
	if b.target != "" && withTarget {
		// A rule hides a path in this copy alone, and a proof may be able to read another's.
		hidden := tree.Mirror(b.opts.Command.Policy.Hide, b.target, b.root())
		if err := tree.Copy(ctx, b.root(), b.target, hidden...); err != nil {
			return err
		}
		if err := tree.Unlock(b.root()); err != nil {
			return err
		}
		b.replaced = slices.DeleteFunc(slices.Sorted(maps.Keys(b.poc.files)), func(name string) bool {
			return !exists(filepath.Join(b.root(), name))
		})
	}
	return tree.WriteFiles(b.root(), b.poc.files)
}

// command is the template, set to run a tool in the root.
func (b *bench) command(main tool, args ...string) confine.Command {
	template := b.opts.Command
	cmd := confine.Command{Args: args, Root: b.root(), Policy: template.Policy, Limits: template.Limits, Backend: template.Backend}
	cmd.Limits.Timeout = cmp.Or(cmd.Limits.Timeout, defaultTimeout)
	cmd.Limits.MaxMemory = cmp.Or(cmd.Limits.MaxMemory, defaultMemory)
	cmd.Limits.MaxOutput = cmp.Or(cmd.Limits.MaxOutput, 1<<20)

	policy := &cmd.Policy
	policy.ReadScope = cmp.Or(policy.ReadScope, confine.ReadSystem)
	policy.Scratch = true
	policy.GitWorktree = false // The copy's .git file names the target's repository.
	policy.Read, policy.Write = slices.Clone(policy.Read), slices.Clone(policy.Write)
	if b.target != "" {
		policy.Hide = slices.Concat(policy.Hide, tree.Mirror(policy.Hide, b.target, b.root()))
		policy.Protect = slices.Concat(policy.Protect, b.protectedInCopy())
		if tree.Overlaps(policy.Write, b.target) {
			policy.Protect = append(policy.Protect, b.target)
		}
	}

	var path []string
	for _, t := range append([]tool{main}, b.tools...) {
		policy.Read = append(policy.Read, t.read...)
		cmd.Env = append(cmd.Env, t.lang.env...)
		if t.lang.locate != nil {
			path = append(path, filepath.Dir(t.path))
		}
		if t.lang.names[0] == "js" {
			policy.Read = append(policy.Read, b.packageFence())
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
func (b *bench) protectedInCopy() []string {
	var paths []string
	for _, path := range b.opts.Command.Policy.Protect {
		for _, copied := range tree.Mirror([]string{path}, b.target, b.root()) {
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
func (b *bench) packageFence() string {
	path := filepath.Join(b.dir, "package.json")
	_ = os.WriteFile(path, []byte("{}\n"), 0o600) // Without it Node looks further up, and a refusal there is reported.
	return path
}

// trial is one run of the proof.
type trial struct {
	confine.Result
	// unbuilt reports that the Result is the compiler's, and the proof did not run.
	unbuilt bool
	marked  bool
}

// run runs the proof in the root as it has been laid.
func (b *bench) run(ctx context.Context) (trial, error) {
	source := b.lang.source(b.poc.code)
	code := strings.TrimPrefix(b.poc.code, "\ufeff")
	if strings.Count(code, "\r\n") == strings.Count(code, "\n") {
		code = strings.ReplaceAll(code, "\r\n", "\n") // A shell would create "PROVEN\r".
	}
	if err := tree.WriteFiles(b.root(), map[string]string{source: code}); err != nil {
		return trial{}, err
	}
	main, args := tool{b.lang, b.interpreter}, []string{b.interpreter.path, source}
	if b.lang.compiled {
		args = []string{filepath.Join(b.root(), stem, stem)}
		if built := b.buildGo(ctx, source, args[0]); !exitedWith(built, 0) {
			return trial{Result: built, unbuilt: true}, nil
		}
	}
	// Last, so that nothing but the proof can have made the marker.
	if err := tree.Remove(filepath.Join(b.root(), marker)); err != nil {
		return trial{}, err
	}
	root, err := os.OpenRoot(b.root())
	if err != nil {
		return trial{}, err
	}
	defer root.Close()
	folder, err := root.Open(".")
	if err != nil {
		return trial{}, err
	}
	defer folder.Close()

	result := confine.Run(ctx, b.command(main, args...))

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
