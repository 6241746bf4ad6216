package engine

import (
	"slices"

	"github.com/confine/confine/internal/core/control"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// keepSessionsApart is for the landlock backend, which cannot protect a folder of control sockets
// inside a writable path. Such a run and a session exclude each other: whichever comes second is refused.
func (r *run) keepSessionsApart(name Backend) *plan.Failure {
	for _, exposed := range r.req.Protected {
		if name != BackendLandlock || exposed.Otherwise != resolve.OfSessions {
			continue
		}
		at := slices.IndexFunc(r.req.Writable, func(w resolve.Path) bool { return plan.Within(exposed.Name, w.Name) })
		writable := r.req.Writable[at].Name
		// Where locks do not work, no session can take its own.
		if claim, err := control.Claim(writable); err == nil {
			r.claims = append(r.claims, claim)
		}
		if control.InUse(exposed.Name) || exposed.Type == plan.Link && slices.ContainsFunc(control.Folders(), control.InUse) {
			return plan.Fail(plan.Unavailable, "make %q writable on the landlock backend: the run could remove the control sockets of sessions, in %q", writable, exposed.Name).
				WithHint("grant less, or start sessions with XDG_RUNTIME_DIR set to a folder outside it")
		}
	}
	return nil
}
