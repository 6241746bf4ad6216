// Package settings turns flags, policy files, presets and project mode into a
// confine.Command, and remembers where each value came from.
package settings

import (
	"fmt"

	"github.com/confine/confine"
)

// Setting is one value of one key.
type Setting struct {
	Key   Key
	Value string
	// Origin is where the value came from, such as "--write" or "ci.toml:3".
	Origin string
}

// Request is what to resolve.
type Request struct {
	// Defaults holds the values that every setting overrides or adds to.
	Defaults confine.Command
	// Given holds the flags, in order.
	Given []Setting
	// Project turns project mode on if nothing names a root.
	Project bool
	// Refused lists keys that a policy file may not hold.
	Refused []Key
}

// Resolved is the outcome of a [Request].
type Resolved struct {
	Command confine.Command
	JSON    bool
	Report  string
	Overlay string
}

// Resolve applies the request.
func Resolve(req Request) (Resolved, error) {
	r := Resolved{Command: req.Defaults}
	for _, s := range req.Given {
		if err := r.set(s.Key, s.Value); err != nil {
			return r, fmt.Errorf("%s: %w", s.Origin, err)
		}
	}
	return r, nil
}
