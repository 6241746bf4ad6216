package overlay

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/tree"
)

// runInCopy is for a backend that cannot show the copy in the root's place.
func (s *store) runInCopy(ctx context.Context, cmd confine.Command, opts engine.Options) confine.Result {
	root, layer := string(s.Root), s.path(layerName)
	// The run knows only the copy, and would take a link in the real root for the caller's own.
	layered := opts
	layered.Layer = plan.Layer{Copy: layer}
	onRoot := extended.Explain(ctx, cmd, layered)
	if len(onRoot.Rules) == 0 { // Its paths were refused. The backend's own refusal of the layer is no matter.
		why := onRoot.Reason
		return extended.Refusal(onRoot.Backend, &plan.Failure{Code: plan.Code(why.Code), Message: why.Message, Hint: why.Hint})
	}
	hide, badHide := resolve.Move(resolve.Hide, cmd.Policy.Hide, root, layer)
	protect, badProtect := resolve.Move(resolve.Protect, cmd.Policy.Protect, root, layer)
	if failure := cmp.Or(badHide, badProtect); failure != nil {
		return extended.Refusal(onRoot.Backend, failure)
	}
	cmd.Policy.Hide, cmd.Policy.Protect = hide.Paths, protect.Paths
	cmd = moveRoot(cmd, onRoot.Rules, root, layer)
	cmd.Policy.Hide = slices.Concat(cmd.Policy.Hide, hide.Matches, hide.Patterns)
	cmd.Policy.Protect = slices.Concat(cmd.Policy.Protect, protect.Patterns)
	result := extended.Run(ctx, cmd, opts)
	strayed := false
	for i, denial := range result.Denials {
		if (denial.Op == confine.OpWrite || denial.Op == confine.OpMetadata) && tree.Contains(root, denial.Target) {
			result.Denials[i].Hint = "" // No flag opens the real root.
			strayed = strayed || !denial.Tolerated
		}
	}
	if strayed {
		result.Warnings = append(result.Warnings,
			fmt.Sprintf("the command runs in a copy at %q, and the real root stays closed: use relative paths or $ROOT", layer))
	}
	return result
}

// moveRoot makes the copy the root. The program, and rules about paths in the
// root, move with it.
func moveRoot(cmd confine.Command, rules []confine.Rule, root, layer string) confine.Command {
	hidden := slices.Clone(cmd.Policy.Hide)
	for _, rule := range rules {
		if _, err := os.Lstat(rule.Path); err == nil && rule.Kind == confine.RuleHide && rule.Given == "" {
			hidden = append(hidden, rule.Path)
		}
	}
	policy := &cmd.Policy
	outside := slices.DeleteFunc(slices.Clone(policy.Write), func(path string) bool { return tree.Overlaps([]string{path}, root) })
	policy.Write = append(outside, tree.Mirror(policy.Write, root, layer)...)
	policy.Hide = slices.Concat(policy.Hide, tree.Mirror(hidden, root, layer))
	policy.Protect = slices.Concat(policy.Protect, tree.Mirror(policy.Protect, root, layer))
	policy.PolicyFiles = slices.Concat(policy.PolicyFiles, tree.Mirror(policy.PolicyFiles, root, layer))
	if moved := tree.Mirror([]string{cmd.Dir}, root, layer); filepath.IsAbs(cmd.Dir) && moved != nil {
		cmd.Dir = moved[0]
	}
	if len(cmd.Args) > 0 && filepath.IsAbs(cmd.Args[0]) {
		if moved := tree.Mirror([]string{filepath.Dir(cmd.Args[0])}, root, layer); moved != nil {
			cmd.Args = slices.Concat([]string{filepath.Join(moved[0], filepath.Base(cmd.Args[0]))}, cmd.Args[1:])
		}
	}
	cmd.Root = layer
	return cmd
}
