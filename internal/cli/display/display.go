// Package display writes confine's own lines for people. Every line starts
// with "confine: " and has passed through [Escape].
package display

import (
	"fmt"
	"io"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/report/printable"
)

// maxDenialLines keeps a command that is refused in a loop from burying its own output.
const maxDenialLines = 20

// Line writes one line.
func Line(w io.Writer, format string, args ...any) {
	// There is nowhere left to report a failure to write a diagnostic.
	_, _ = io.WriteString(w, "confine: "+Escape(fmt.Sprintf(format, args...))+"\n")
}

// Error writes err as one line.
func Error(w io.Writer, err error) { Line(w, "%s", printable.Shorten(err.Error())) }

// Result writes all that a person needs to know about result beyond the
// command's own output. For a run with nothing to report it writes nothing.
func Result(w io.Writer, result confine.Result) {
	Denials(w, result.Denials)
	verdict(w, result)
}

// verdict is Result without the denials.
func verdict(w io.Writer, result confine.Result) {
	if result.Denied && result.DenialSource == confine.SourceStderr {
		Line(w, "blocked: judged from the command's error text, as the kernel was not observed")
	}
	Unsupported(w, result.Unsupported)
	for _, warning := range result.Warnings {
		Line(w, "warning: %s", printable.Shorten(warning))
	}
	if result.Status == confine.StatusTimeout {
		Line(w, "timeout: the run was ended at its time limit (raise it with --timeout)")
	}
	if result.Reason != nil {
		Line(w, "%s: %s", result.Status, Reason(*result.Reason))
	}
}

// Denials writes a line for each denial that is not tolerated, up to a cap.
func Denials(w io.Writer, denials []confine.Denial) { denialsAfter(0, w, denials) }

// denialsAfter is Denials where count lines have been written already.
func denialsAfter(count int, w io.Writer, denials []confine.Denial) {
	for _, denial := range denials {
		if denial.Tolerated {
			continue
		}
		count++
		if count <= maxDenialLines {
			Line(w, "blocked: %s", Denial(denial))
		}
	}
	if count > maxDenialLines {
		Line(w, "blocked: %d more (list them with --report FILE)", count-maxDenialLines)
	}
}

// Unsupported writes one line that names features, if there are any.
func Unsupported(w io.Writer, features []confine.Feature) {
	if len(features) == 0 {
		return
	}
	names := make([]string, len(features))
	for i, feature := range features {
		names[i] = Feature(feature)
	}
	Line(w, "not enforceable here: %s", strings.Join(names, ", "))
}

// Feature names feature. One that a run has without asking for it is explained too.
func Feature(feature confine.Feature) string {
	switch feature {
	case confine.FeatureProtectGit:
		return string(feature) + ` (the command can change git's hooks or config, which git later runs unconfined;` +
			` use the namespace backend, see "confine doctor", and create .git/hooks if it is missing)`
	case confine.FeatureProtectPolicy:
		return string(feature) + " (the command can change the policy file that the next run reads; keep it outside the writable paths)"
	default:
		return string(feature)
	}
}

// Denial describes denial and its remedy, escaped.
func Denial(denial confine.Denial) string {
	target := denial.Target
	if target == "" {
		target = "an unknown target"
	}
	text := action(denial.Op) + " " + target
	if denial.Op == confine.OpConnect && hint.IsBind(denial.Target, denial.Hint, hint.Why(denial.Why)) {
		text = "listen on " + target
	}
	if denial.Count > 1 {
		text += fmt.Sprintf(", %d times", denial.Count)
	}
	switch {
	case denial.Hint == "":
	case denial.Why != "":
		text += " (no grant is offered: " + denial.Why + "; ignore it with " + denial.Hint + ")"
	default:
		text += " (allow it with " + denial.Hint + ")"
	}
	return Escape(text)
}

// Reason describes reason and its remedy, escaped.
func Reason(reason confine.Reason) string {
	if reason.Hint == "" {
		return Escape(reason.Message)
	}
	return Escape(reason.Message + "; " + reason.Hint)
}

func action(op confine.Op) string {
	switch op {
	case confine.OpWrite:
		return "write to"
	case confine.OpMetadata:
		return "metadata change on"
	case confine.OpRead:
		return "read of"
	case confine.OpConnect:
		return "connection to"
	case confine.OpSignal:
		return "signal to"
	case confine.OpSyscall:
		return "system call"
	}
	return string(op)
}
