package backend

import "github.com/confine/confine/internal/plan"

// MountFacts is what the host's mount table adds to a request.
type MountFacts struct{}

func (r *resolver) coverMounts() *plan.Failure { return nil }
