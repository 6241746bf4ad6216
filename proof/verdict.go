package proof

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/confine/confine"
)

// try leaves the tier empty if the runs decide nothing.
func (w *workspace) try(ctx context.Context, backend confine.Backend) Result {
	if err := w.open(ctx); err != nil {
		w.suspect = w.suspect || errors.Is(err, errSetup)
		return Result{Evidence: notRun(backend, err.Error())}
	}
	defer w.close()
	if err := w.preparePython(ctx); err != nil {
		w.suspect = w.suspect || errors.Is(err, errSetup)
		return Result{Evidence: notRun(backend, err.Error())}
	}
	proof := newProgram(w.poc.code)
	var benign *program
	if w.poc.benign != "" {
		benign = newProgram(w.poc.benign)
	}
	wait := patience{afterMarker: exitGrace}
	if w.opts.Patch != nil && benign == nil {
		wait.afterMarker = patchedExitGrace
	}
	first, err := w.attempt(ctx, true, proof, wait)
	if err != nil {
		w.suspect = true
		return Result{Evidence: notRun(backend, setupError(err).Error())}
	}
	doubt := first.undecided()
	if doubt == "" && !first.marked {
		if sign := first.breakage(); sign != "" {
			doubt = "the proof did not run properly: " + sign + w.lack()
		}
	}
	if doubt == "" && benign != nil {
		doubt = w.checkOriginalUse(ctx, benign)
	}
	if doubt != "" {
		return Result{Evidence: w.evidence(first, doubt)}
	}
	if !first.marked {
		reason := fmt.Sprintf("the proof ran to its end (exit code %d) and no marker appeared", *first.ExitCode)
		return Result{Tier: TierFailed, Evidence: w.evidence(first, reason+w.lack()+first.caveat()+first.said())}
	}

	control, err := w.attempt(ctx, false, proof, patience{forMarker: first.ample()})
	w.suspect = w.suspect || err != nil
	if reason := control.objection(first, err); reason != "" {
		return Result{Evidence: w.evidence(first, reason)}
	}
	reason := "the marker appeared, and did not in a control run without the target"
	if w.target == "" {
		reason += ", which is the finding's own files"
	} else if len(w.replaced) > 0 {
		reason += fmt.Sprintf("; the finding replaced %d of the target's files, first %q", len(w.replaced), w.replaced[0])
	}
	if control.unfinished() {
		reason += fmt.Sprintf("; the marker took %s, and the control was ended after %s", seconds(first.markerAfter), seconds(control.lasted))
	}
	if first.unfinished() {
		reason += "; the proof did not exit, and was ended"
	}
	result := Result{Tier: TierProven, Evidence: w.evidence(first, reason)}
	if w.opts.Patch != nil {
		fix, evidence := w.tryPatch(ctx, proof, benign, first, control)
		result.Fix, result.FixEvidence = fix, &evidence
	}
	return result
}

func (w *workspace) attempt(ctx context.Context, withTarget bool, p *program, wait patience) (trial, error) {
	if err := w.lay(ctx, withTarget); err != nil {
		return trial{}, err
	}
	return w.run(ctx, p, wait)
}

// lack notes that a proof had nothing to attack.
func (w *workspace) lack() string {
	if w.target == "" && len(w.poc.files) == 0 {
		return "; it was given no target and no files"
	}
	return ""
}

// said quotes the complaint of a run that failed.
func (t trial) said() string {
	if said := complaint(string(t.Stderr)); said != "" && !exitedWith(t.Result, 0) {
		return "; it said: " + said
	}
	return ""
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

// undecided says why a run tells nothing about the finding, or is empty.
func (t trial) undecided() string {
	switch {
	case t.unbuilt && t.TimedOut:
		return "the compiler " + mishap(t.Result)
	case t.marked && t.unfinished():
		return ""
	case mishap(t.Result) != "":
		return mishap(t.Result)
	case t.marked:
		return ""
	case t.glimpsed:
		return "the marker appeared and was then removed; a proof must leave it"
	case t.Denied:
		return "blocked, and no marker appeared: " + firstRefusal(t.Result)
	case t.unbuilt:
		return "set-up failed: the proof does not compile: " + lastLine(string(t.Stderr))
	case t.ExitCode == nil:
		return "the proof was killed" + t.by() + " before its end, and no marker appeared"
	}
	return ""
}

// objection says why a control run does not back a proof, or is empty. A
// control is expected to fail, even to compile, but one that is cut short might
// yet have left the marker, unless it had well over the time that first needed.
func (t trial) objection(first trial, err error) string {
	const unchecked = "the marker appeared, but the control run without the target did not finish: "
	overLimit := slices.IndexFunc(t.Denials, func(d confine.Denial) bool { return d.Op == confine.OpLimit })
	switch {
	case err != nil:
		return unchecked + setupError(err).Error()
	case t.glimpsed:
		return "the marker also appears in a control run without the target"
	case overLimit >= 0:
		return unchecked + "it reached the limit " + t.Denials[overLimit].Target
	case t.outlasted(first):
		return ""
	case t.unfinished():
		return unchecked + fmt.Sprintf("the marker took %s, so it needs a time-out of more than %s", seconds(first.markerAfter), seconds(first.wellOver()))
	case mishap(t.Result) != "":
		return unchecked + mishap(t.Result)
	case t.ExitCode == nil:
		return unchecked + "it was killed" + t.by()
	}
	return ""
}

func (t trial) by() string {
	if t.Signal == nil {
		return ""
	}
	return " by " + *t.Signal
}

// caveat qualifies a verdict that rests on there having been no denial.
func (t trial) caveat() string {
	if t.DenialSource != confine.SourceKernel || slices.Contains(t.Unsupported, confine.FeatureDenialReports) {
		return "; refusals were not observed in the kernel, so one may have been missed"
	}
	return ""
}

// mishap says what kept a run from taking its course, or is empty.
func mishap(run confine.Result) string {
	switch {
	case run.Reason == nil && run.TimedOut:
		return "timed out, which says nothing about the finding"
	case run.Reason == nil:
		return ""
	case run.Status == confine.StatusDisabled || run.Reason.Code == confine.ReasonUnavailable:
		return "no sandbox: " + run.Reason.Message
	case run.Reason.Code == confine.ReasonNotFound || run.Reason.Code == confine.ReasonNotExecutable:
		return "missing interpreter: " + run.Reason.Message
	case run.Reason.Code == confine.ReasonCanceled:
		return "canceled: " + run.Reason.Message
	}
	return "set-up failed: " + run.Reason.Message
}

func firstRefusal(run confine.Result) string {
	for _, denial := range run.Denials {
		if denial.Tolerated {
			continue
		}
		text := fmt.Sprintf("%s %s", denial.Op, denial.Target)
		if denial.Hint != "" && denial.Why == "" {
			text += " (allow it with " + denial.Hint + ")"
		}
		return text
	}
	return "its error output reports a refusal"
}

func notRun(backend confine.Backend, reason string) Evidence {
	return Evidence{Backend: backend, Reason: reason, Denials: []confine.Denial{}}
}

// evidence leaves out the workspace's path, which differs each time and is gone by
// the time anyone reads it.
func (w *workspace) evidence(t trial, reason string) Evidence {
	const kept = 1024
	tidy := strings.NewReplacer(w.root()+"/", "", w.root(), ".")
	evidence := Evidence{
		Ran: t.Started && !t.unbuilt, Backend: t.Backend, Reason: tidy.Replace(reason), TimedOut: t.TimedOut,
		Marker:  t.marked,
		Denials: append([]confine.Denial{}, t.Denials...),
	}
	for _, feature := range t.Unsupported {
		if feature != confine.FeatureProtectGit { // Nobody runs git in the copy afterwards.
			evidence.Unsupported = append(evidence.Unsupported, feature)
		}
	}
	if evidence.Ran {
		evidence.ExitCode, evidence.DurationMs = t.ExitCode, t.Usage.WallMs
	}
	if t.Started {
		end := func(stream []byte) string {
			text := tidy.Replace(string(stream))
			return strings.ToValidUTF8(text[max(0, len(text)-kept):], "")
		}
		evidence.Stdout, evidence.Stderr = end(t.Stdout), end(t.Stderr)
	}
	return evidence
}

// complaint picks the line of error output that is likeliest to name a failure.
// Node follows its error with a stack and its own version.
func complaint(stderr string) string {
	if at := strings.LastIndex(stderr, "Error: "); at >= 0 {
		rest, _, _ := strings.Cut(stderr[at:], "\n")
		stderr = stderr[:at] + rest
	}
	return lastLine(stderr)
}

func lastLine(output string) string {
	text := strings.TrimSpace(output)
	return fmt.Sprintf("%.200s", strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:]))
}
