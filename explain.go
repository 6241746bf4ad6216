package confine

import (
	"context"

	"github.com/confine/confine/internal/engine"
)

// Explanation is the policy that a [Command] would run under.
type Explanation struct {
	Backend Backend `json:"backend"`
	// Rules holds the caller's rules, with links resolved, and confine's own.
	Rules []Rule `json:"rules"`
	// Env is the command's whole environment.
	Env []string `json:"env"`
	// Limits has every default filled in.
	Limits      Limits    `json:"-"`
	Unsupported []Feature `json:"unsupported"`
	// Warnings names rules that do less than they seem to.
	Warnings []string `json:"warnings"`
	// Reason says why the run would be refused, and is nil if it would start.
	Reason *Reason `json:"reason"`
}

// Rule is one rule on a path.
type Rule struct {
	// Kind is the name of the flag that makes such a rule. [Policy.SSHAgent]
	// also makes rules of the kind "tolerate", whose Path is a glob.
	Kind RuleKind `json:"kind"`
	// Path is absolute, with links resolved.
	Path string `json:"path"`
	// Given is the path as the Command gave it, and is empty for a rule of confine's own.
	Given string `json:"given"`
	// Why is the reason for a rule of confine's own, or for a pattern's match.
	Why string `json:"why"`
}

// RuleKind is the kind of a [Rule].
type RuleKind string

// The kinds of rule.
const (
	RuleRoot    RuleKind = "root"
	RuleWrite   RuleKind = "write"
	RuleRead    RuleKind = "read"
	RuleProtect RuleKind = "protect"
	RuleHide    RuleKind = "hide"
	RuleSocket  RuleKind = "allow-socket"
	RuleDevice  RuleKind = "allow-device"
)

// Explain returns the policy that [Run] would enforce for cmd, whose Args may
// be empty. It never starts the command.
func Explain(ctx context.Context, cmd Command) Explanation {
	return extension{}.Explain(ctx, cmd, engine.Options{})
}
