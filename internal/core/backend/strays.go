package backend

import (
	"slices"

	"github.com/confine/confine/internal/core/resolve"
)

// withStraysCovered returns the request as a backend with its own mounts enforces it.
// Devices need no mask there, as none opens outside /dev.
func withStraysCovered(r *resolve.Request) *resolve.Request {
	if len(r.Strays) == 0 {
		return r
	}
	var hidden, protected []resolve.Restriction
	for _, s := range r.Strays {
		switch {
		case s.Exposes == resolve.ExposesProcesses, s.Exposes == resolve.ExposesQueues:
			hidden = append(hidden, resolve.Restriction{Path: s.Path})
		case resolve.Within(s.Name, r.Writable):
			protected = append(protected, resolve.Restriction{Path: s.Path})
		}
	}
	covered := *r
	covered.Hidden = resolve.Outermost(slices.Concat(r.Hidden, hidden))
	masked := resolve.SetOf(covered.Hidden)
	covered.Protected = slices.DeleteFunc(resolve.Outermost(slices.Concat(r.Protected, protected)), func(p resolve.Restriction) bool {
		return masked.Holds(p.Name)
	})
	return &covered
}
