// Package proof tells whether a scanner's finding is real by running its proof
// of concept, confined, against a copy of the code that it is about.
//
// A finding is a JSON object, or a SARIF result with these in its properties:
//
//	{"proofTier": "taint-proven",
//	 "poc": {"lang": "python", "code": "...", "files": {"input.txt": "..."}}}
//
// The poc may also have "benign" code, which must pass on the target and on a
// patched copy, a "timeout" below the operator's, and "env" variables.
//
// The proof shows its effect by creating the regular file PROVEN, the marker,
// in its working folder. It counts only if a control run without the target
// leaves no marker. That catches a proof which never touches the target, and
// not one written to deceive: a marker shows that the outcome depends on the
// target, and only the proof's code shows what the outcome means.
package proof

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/extended"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/prover/hook"
)

// Finding is one finding, as it was written.
type Finding struct {
	// JSON is the finding's object.
	JSON json.RawMessage `json:"json,omitempty"`
	// Line is where it begins in its file, or 0. A malformed finding's reason names it.
	Line int `json:"line,omitempty"`
	// Problem says why the finding could not be read. JSON is then empty.
	Problem string `json:"problem,omitempty"`
}

// Read yields the findings in a JSON object, a JSON array, JSON Lines or a
// SARIF 2.1.0 log. One that cannot be read is yielded with its Problem, and the
// rest follow. An error is the last thing yielded.
func Read(r io.Reader) iter.Seq2[Finding, error] {
	return func(yield func(Finding, error) bool) {
		for reader := findings.NewReader(r); ; {
			next, err := reader.Next()
			if errors.Is(err, io.EOF) || !yield(Finding(next), err) || err != nil {
				return
			}
		}
	}
}

// Options says what findings are proved against, and how.
type Options struct {
	// Target is the folder that the findings are about. It is copied for each
	// run and never changed. If it is empty, a finding's own files are its target.
	Target string
	// Patch is a unified diff. Proven findings run again on a patched copy.
	Patch []byte
	// Command gives each run its Env, Policy, Limits and Backend. Its other
	// fields are ignored. These defaults differ from those of [confine.Run]:
	// [confine.ReadSystem], a time-out of 45 s, 2 GiB of memory and 1 MiB of output.
	Command confine.Command
	// TempDir is where the copies are made. The default is [os.TempDir].
	TempDir string
	// BuildCache is a folder in which Go's compiler keeps its work from one
	// finding to the next. Proofs are not given it. If it is empty, each finding
	// compiles the standard library afresh.
	BuildCache string
}

// Tier is how firmly a finding is established. A scanner may use others.
type Tier string

// The tiers that [Prove] gives.
const (
	// TierProven means that the marker appeared, and did not without the target.
	TierProven Tier = "execution-proven"
	// TierFailed means that the proof ran to its end, unhindered, and left no
	// marker. The proof may be at fault, so the finding may still be real.
	TierFailed Tier = "proof-failed"
	// TierUnproven is for an undecided finding with no static tier to keep.
	TierUnproven Tier = "unproven"
)

// Fix is what a patch does to a proven finding.
type Fix string

// The verdicts on a patch.
const (
	FixClosed  Fix = "closed"  // no marker, and poc.benign passes or, without it, nothing looks broken
	FixOpen    Fix = "open"    // the marker still appears
	FixUnknown Fix = "unknown" // anything else
)

// Result is what became of one finding.
type Result struct {
	// JSON is the finding on one line, with proofTier, proofEvidence, fix and
	// fixEvidence set from the fields below, and the rest untouched.
	JSON json.RawMessage
	// Tier is the finding's static tier if running it decided nothing.
	Tier     Tier
	Evidence Evidence
	// Fix is empty, and FixEvidence nil, unless a proven finding met a patch.
	Fix         Fix
	FixEvidence *Evidence
}

// Evidence describes the run behind a verdict.
type Evidence struct {
	// Ran reports that the proof of concept started.
	Ran     bool            `json:"ran"`
	Backend confine.Backend `json:"backend"`
	// Reason explains the verdict. With no backend it begins "no sandbox".
	Reason string `json:"reason"`
	// ExitCode is nil if the proof did not exit by itself.
	ExitCode *int             `json:"exitCode"`
	TimedOut bool             `json:"timedOut"`
	Denials  []confine.Denial `json:"denials"`
	// Unsupported lists the limits and reports that this host could not give.
	Unsupported []confine.Feature `json:"unsupported,omitempty"`
	// Marker reports that this run left the marker, whatever the verdict.
	Marker bool `json:"marker"`
	// DurationMs is how long the proof ran.
	DurationMs int64 `json:"durationMs"`
	// Stdout and Stderr are the ends of the run's output, to help in mending a proof.
	Stdout string `json:"stdout,omitempty"`
	Stderr string `json:"stderr,omitempty"`
	// Malformed reports that the finding itself was refused.
	Malformed bool `json:"malformed,omitempty"`
}

// Prove runs one finding's proof of concept. Like [confine.Run] it has no
// error: whatever prevents a verdict is named in the evidence, and the finding
// keeps its static tier. It is safe for concurrent use.
func Prove(ctx context.Context, finding Finding, opts Options) Result {
	result, _ := prove(ctx, finding, opts, engine.Options{}) // Only a worker has another host to turn to.
	return result
}

func init() {
	hook.Prove, hook.Check, hook.CheckPatch, hook.Decline = prove, check, checkPatch, decline
}

// prove also reports whether the host may be why nothing was decided.
func prove(ctx context.Context, finding Finding, opts Options, extra engine.Options) (result Result, suspect bool) {
	doc, poc, err := parse(finding)
	backend := opts.Command.Backend
	if backend == "" {
		backend = extended.DetectBackend(ctx, extra)
	}
	switch {
	case err != nil:
		result.Evidence = malformed(backend, err)
	case ctx.Err() != nil:
		result.Evidence = notRun(backend, "canceled: "+ctx.Err().Error())
	case backend == confine.BackendDisabled:
		result.Evidence, suspect = notRun(backend, `no sandbox is available, so nothing ran; see "confine doctor"`), true
	case poc == nil:
		result.Evidence = notRun(backend, "no proof of concept is attached")
	default:
		w := &workspace{opts: opts, engine: extra, poc: *poc}
		result = faithfully(w, func() Result { return w.try(ctx, backend) })
		suspect = w.suspect && result.Tier == ""
	}
	return doc.complete(result), suspect
}

func check(finding Finding) error {
	_, _, err := parse(finding)
	return err
}

func decline(finding Finding, cause error) Result {
	doc, _, err := parse(finding)
	if err != nil {
		return doc.complete(Result{Evidence: malformed(confine.BackendDisabled, err)})
	}
	return doc.complete(Result{Evidence: notRun(confine.BackendDisabled, setupError(cause).Error())})
}

func malformed(backend confine.Backend, err error) Evidence {
	evidence := notRun(backend, err.Error())
	evidence.Malformed = true
	return evidence
}
