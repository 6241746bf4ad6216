package proof

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/tree"
)

// command is the template, set to run a tool in the root.
func (w *workspace) command(main tool, args ...string) confine.Command {
	return w.commandWith(nil, main, args)
}

// proofCommand adds the finding's own settings, below the operator's. A compiler
// gets none of them: a variable could make it run the finding's code with the build cache open.
func (w *workspace) proofCommand(main tool, args ...string) confine.Command {
	cmd := w.commandWith(w.poc.env, main, args)
	if w.poc.timeout > 0 {
		cmd.Limits.Timeout = min(cmd.Limits.Timeout, w.poc.timeout)
	}
	return cmd
}

func (w *workspace) commandWith(env []string, main tool, args []string) confine.Command {
	template := w.opts.Command
	template.Env = slices.Concat(env, template.Env)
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
			if name, _ := filepath.Rel(w.root(), copied); w.has(name) || !exists(path) { // Both are absolute.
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
	result := w.runInRoot(ctx, cmd)
	if result.Reason != nil && !slices.Contains([]confine.ReasonCode{
		confine.ReasonNotFound, confine.ReasonNotExecutable, confine.ReasonCanceled,
	}, result.Reason.Code) {
		w.suspect = true
	}
	return result
}
