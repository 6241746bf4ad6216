// Package findings reads scanner findings and prints what became of them, for
// every command that proves them.
package findings

import (
	"encoding/json"
	"errors"
	"fmt"
)

// The limits of the input.
const (
	MaxFinding = 16 << 20 // bytes in one finding
	MaxLog     = 64 << 20 // bytes in a SARIF log, which is held whole
	MaxDepth   = 100      // levels of nesting
)

// The members that proving reads and writes.
const (
	KeyPoC         = "poc"
	KeyTier        = "proofTier"
	KeyEvidence    = "proofEvidence"
	KeyFix         = "fix"
	KeyFixEvidence = "fixEvidence"
	KeyOriginalFix = "originalFix"
	KeyProperties  = "properties"
)

// Finding has the fields of proof.Finding, and converts to it.
type Finding struct {
	JSON    json.RawMessage `json:"json,omitempty"`
	Line    int             `json:"line,omitempty"`
	Problem string          `json:"problem,omitempty"`
}

func tooDeep() error {
	return fmt.Errorf("the finding is nested deeper than the limit of %d levels", MaxDepth)
}

// Parse checks one finding's text against the limits, and splits it.
func Parse(text []byte) (Object, error) {
	if len(text) > MaxFinding {
		return nil, fmt.Errorf("the finding is larger than the limit of %d MiB", MaxFinding>>20)
	}
	var state nesting
	for _, c := range text {
		state.step(c)
		if state.depth > MaxDepth {
			return nil, tooDeep()
		}
	}
	if err := checkSyntax(text); err != nil {
		return nil, err
	}
	object, ok := ParseObject(text)
	if !ok {
		return nil, errors.New("a finding must be a JSON object")
	}
	return object, nil
}

func checkSyntax(text []byte) error {
	if json.Valid(text) {
		return nil
	}
	return fmt.Errorf("invalid JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
}
