package proof

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/confine/confine"
)

// tryPatch runs a proven finding again on a patched copy. A broken target
// leaves no marker either, so most of this is reasons not to say closed.
func (w *workspace) tryPatch(ctx context.Context, proof, benign *program, before, control trial) (Fix, Evidence) {
	edit, err := w.layPatched(ctx)
	if err != nil {
		return FixUnknown, notRun(before.Backend, err.Error())
	}
	wait := patience{afterMarker: exitGrace}
	if before.unfinished() { // A proof that is known to end gets all its time.
		wait.forMarker = before.ample()
	}
	after, err := w.run(ctx, proof, wait)
	if err != nil {
		return FixUnknown, notRun(before.Backend, setupError(err).Error())
	}
	var doubt string
	if benign != nil {
		doubt = w.checkPatchedUse(ctx, benign)
	}
	open := "with the patch, the marker still appears"
	if !after.marked {
		open += ", and is then removed"
	}
	closed := "no marker appears and the proof ends as before"
	switch {
	case after.glimpsed && doubt == "":
		return FixOpen, w.evidence(after, open)
	case after.glimpsed:
		return FixUnknown, w.evidence(after, open+"; and "+doubt)
	case doubt != "":
	case benign != nil:
		doubt, closed = after.hindrance(before), "no marker appears and poc.benign still passes"
	default:
		doubt = w.checkUnbroken(ctx, edit, before, after, control)
	}
	if doubt != "" {
		return FixUnknown, w.evidence(after, "with the patch: "+doubt)
	}
	return FixClosed, w.evidence(after, "with the patch, "+closed+after.caveat())
}

// checkPatchedUse runs the benign code in a patched copy that the proof has not touched.
func (w *workspace) checkPatchedUse(ctx context.Context, benign *program) string {
	if _, err := w.layPatched(ctx); err != nil {
		return err.Error()
	}
	return w.checkUse(ctx, benign)
}

// hindrance says what but the patch may have kept the marker away, or is empty.
// A refusal that did not stop the proof before is none.
func (t trial) hindrance(before trial) string {
	t.Denials = slices.DeleteFunc(slices.Clone(t.Denials), func(d confine.Denial) bool {
		return d.Tolerated || d.Op != confine.OpLimit && slices.ContainsFunc(before.Denials, func(old confine.Denial) bool {
			return old.Op == d.Op && old.Target == d.Target
		})
	})
	t.Denied = t.Denied && (len(t.Denials) > 0 || t.DenialSource != confine.SourceKernel)
	// A proof that used to exit may only have been slowed down, so it needs longer.
	waited := t.outlasted(before) && (before.unfinished() || t.lasted >= before.ample())
	if reason := t.undecided(); reason != "" && (t.Denied || !waited) {
		return reason
	}
	// A message that quotes the marker's name shows that the attack arrived, and was taken for data.
	for _, sign := range t.newBreakage(before) {
		if !strings.Contains(sign, marker) {
			return "no marker appears, but the proof no longer runs properly: " + sign
		}
	}
	return ""
}

// checkUnbroken looks for signs of a broken target, for want of benign code to try it with.
func (w *workspace) checkUnbroken(ctx context.Context, e edit, before, after, control trial) string {
	if doubt := compareRuns(before, after, control); doubt != "" {
		return doubt
	}
	if doubt := w.checkRemovals(e, after); doubt != "" {
		return doubt
	}
	return w.checkLoading(ctx, e)
}

func compareRuns(before, after, control trial) string {
	const remedy = "; poc.benign would tell"
	if before.unfinished() && (after.unfinished() || after.undecided() == "") {
		return "no marker appears, but the proof did not exit before, so nothing shows that the target still works" + remedy
	}
	if reason := after.undecided(); reason != "" {
		return reason
	}
	code := *after.ExitCode
	if !exitedWith(before.Result, code) {
		return fmt.Sprintf("no marker appears, but the exit code changed to %d, so the target may be broken", code) + remedy
	}
	if code != 0 && !control.unbuilt && exitedWith(control.Result, code) {
		return fmt.Sprintf("no marker appears, but the proof fails with exit code %d just as it does with no target", code) + remedy
	}
	// Output can take a verdict away, and never gives one.
	const reported = "no marker appears, but the run now reports %q, so the target may be broken"
	for _, sign := range []string{"SyntaxError", "IndentationError", "ImportError", "ModuleNotFoundError", "NameError",
		"ReferenceError", "Cannot find module", "Syntax error", "syntax error", ": not found", "command not found", "Permission denied"} {
		if bytes.Contains(after.Stderr, []byte(sign)) && !bytes.Contains(before.Stderr, []byte(sign)) {
			return fmt.Sprintf(reported, strings.TrimPrefix(sign, ": "))
		}
	}
	if signs := after.newBreakage(before); len(signs) > 0 {
		return fmt.Sprintf(reported, signs[0])
	}
	if sign := after.breakage(); sign != "" && before.breakage() == "" {
		return fmt.Sprintf(reported, sign)
	}
	return ""
}
