package gateway

import (
	"context"

	"github.com/confine/confine/internal/core/plan"
)

// Asker is someone who may allow a connection that the grants do not.
type Asker struct {
	// Ask gets HOST:PORT in canonical form, and must return soon after ctx is done.
	Ask func(ctx context.Context, destination string) plan.Answer
	// Ignores reports whether a denial's target is not worth a question.
	Ignores func(target string) bool
}
