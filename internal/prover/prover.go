// Package prover is the part of package proof that only this module can call.
package prover

import (
	"context"
	"encoding/json"

	"github.com/confine/confine/internal/engine"
	"github.com/confine/confine/internal/findings"
	"github.com/confine/confine/internal/prover/hook"
	"github.com/confine/confine/proof"
)

// A signature that drifts from proof's fails as the program starts.
var (
	prove      = hook.Prove.(func(context.Context, proof.Finding, proof.Options, engine.Options) (proof.Result, bool))
	check      = hook.Check.(func(proof.Finding) error)
	checkPatch = hook.CheckPatch.(func(context.Context, proof.Options, engine.Options) error)
	decline    = hook.Decline.(func(proof.Finding, error) proof.Result)
)

// Prove is [proof.Prove] with extra given to each of its runs. Suspect reports
// that nothing was decided, and that the host may be the cause.
func Prove(ctx context.Context, finding proof.Finding, opts proof.Options, extra engine.Options) (result proof.Result, suspect bool) {
	return prove(ctx, finding, opts, extra)
}

// Share returns a context under which findings with the same target and policy
// share what is learnt about the target, and its copies. The target must not
// change meanwhile. Call done once the last of them has its result.
func Share(ctx context.Context) (shared context.Context, done func()) { return hook.Share(ctx) }

// Check says why a finding is malformed. It runs nothing.
func Check(finding proof.Finding) error { return check(finding) }

// CheckPatch says why opts.Patch cannot be applied, or why that could not be tried. It runs no proof.
func CheckPatch(ctx context.Context, opts proof.Options) error {
	return checkPatch(ctx, opts, engine.Options{})
}

// AnswerPatch is [CheckPatch], answered as a finding would be: the reason says whether the patch applies.
func AnswerPatch(ctx context.Context, opts proof.Options, extra engine.Options) proof.Result {
	evidence := proof.Evidence{Reason: "the patch applies"}
	if err := checkPatch(ctx, opts, extra); err != nil {
		evidence.Reason = err.Error()
	}
	text, _ := json.Marshal(map[string]proof.Evidence{findings.KeyEvidence: evidence}) // Evidence is plain data.
	return proof.Result{JSON: text, Tier: proof.TierUnproven, Evidence: evidence}
}

// Decline answers a finding that cause kept from being run.
func Decline(finding proof.Finding, cause error) proof.Result { return decline(finding, cause) }
