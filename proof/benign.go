package proof

import (
	"context"
	"fmt"
)

// checkOriginalUse runs the benign code on the target as it is.
func (w *workspace) checkOriginalUse(ctx context.Context, benign *program) string {
	if err := w.lay(ctx, true); err != nil {
		w.suspect = true
		return setupError(err).Error()
	}
	return w.checkUse(ctx, benign)
}

// checkUse says how the benign code fails in the root as it has been laid, or is empty.
func (w *workspace) checkUse(ctx context.Context, benign *program) string {
	const fails = "poc.benign fails: "
	t, err := w.run(ctx, benign, patience{})
	switch {
	case err != nil:
		w.suspect = true
		return fails + setupError(err).Error()
	case t.glimpsed:
		return fails + "it makes the marker too"
	case t.unbuilt && mishap(t.Result) == "":
		return fails + "it does not compile: " + lastLine(string(t.Stderr))
	case exitedWith(t.Result, 0):
		return ""
	case t.unfinished():
		return fails + "it did not exit within the time-out"
	case mishap(t.Result) != "":
		return fails + mishap(t.Result)
	case t.Denied:
		return fails + "blocked: " + firstRefusal(t.Result)
	case t.ExitCode == nil:
		return fails + "it was killed" + t.by()
	}
	return fmt.Sprintf("%sexit code %d%s", fails, *t.ExitCode, t.said())
}
