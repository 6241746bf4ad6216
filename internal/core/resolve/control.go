package resolve

import (
	"os"
	"path"
	"strings"

	"github.com/confine/confine/internal/core/control"
	"github.com/confine/confine/internal/core/plan"
)

// OfSessions is the Otherwise of a folder of control sockets. It is never declared:
// a backend that cannot protect the folder may run only while no session is in it.
const OfSessions plan.Feature = "sessions"

// closeControl keeps the run from the control sockets of sessions. Connecting
// takes a grant of the very socket, so the folder need not be hidden.
func (r *resolver) closeControl() *plan.Failure {
	how := Restriction{Otherwise: OfSessions}
	for _, name := range control.Folders() {
		at := r.find(name)
		if at.Type == plan.Missing && r.exposed(path.Dir(at.Name)) && r.Layer == (plan.Layer{}) && os.Mkdir(name, 0o700) == nil {
			delete(r.seen, at.Name) // Only what exists can be protected.
			at = r.find(name)
		}
		if at.Type != plan.Folder || r.node(name).kind == plan.Link || !r.node(at.Name).owned {
			continue // No session starts there.
		}
		if failure := r.refuseControlGrants(at.Name); failure != nil {
			return failure
		}
		if r.exposed(at.Name) {
			r.note(Protect, at.Name, "", "it holds the control sockets of sessions")
		}
		r.holdLinks(at, how)
		how.Path = at.Path
		r.Protected = append(r.Protected, how) // A mount may show it in a writable path.
	}
	return nil
}

func (r *resolver) refuseControlGrants(folder string) *plan.Failure {
	for _, rule := range r.Rules {
		inside := (rule.Kind == Root || rule.Kind == Write || rule.Kind == Socket) && plan.Within(rule.Path, folder)
		if inside || rule.Kind == Socket && isControlSocket(rule.Path, folder) {
			return plan.Fail(plan.Invalid, "use --%s %q: no run may reach the control sockets of sessions, in %q", rule.Kind, rule.Given, folder)
		}
	}
	return nil
}

// isControlSocket sees through a hard link or a mount.
func isControlSocket(name, folder string) bool {
	const maxEntries = 4096
	granted, err := os.Stat(name)
	entries, _ := List(folder, maxEntries) // A supervisor refuses a run that gets through.
	for _, entry := range entries {
		if err != nil || !strings.HasSuffix(entry.Name, control.SocketSuffix) {
			continue
		}
		if socket, err := os.Lstat(folder + "/" + entry.Name); err == nil && os.SameFile(granted, socket) {
			return true
		}
	}
	return false
}
