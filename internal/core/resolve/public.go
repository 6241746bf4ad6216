package resolve

import (
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// Shown is a file that can be read although its folder stays hidden. A grant
// would hide the folder's other files one by one, and so miss any made later.
type Shown struct {
	// Name is its entry in that folder, and Source where the entry leads.
	Name, Source string
}

// showPublic leaves out a file that the caller hid, or that may be a link to a secret.
func (r *resolver) showPublic() *plan.Failure {
	for _, file := range r.Public {
		at, base := r.find(file.Name), path.Base(file.Name)
		name := path.Join(r.find(path.Dir(file.Name)).Name, base)
		if at.Type != plan.File || !r.can(at.Path, mayRead) || r.hiddenByCaller(name) || r.hiddenByCaller(at.Name) {
			continue
		}
		if r.reach.steers(at) || Restricted(at.Name, r.Hidden) && !strings.HasPrefix(path.Base(at.Name), base) {
			r.warn("%q stays hidden: it leads to %q, which may be a secret", file.Name, at.Name)
			continue
		}
		if shown := (Shown{name, at.Name}); !slices.Contains(r.Shown, shown) {
			r.Shown = append(r.Shown, shown)
			r.note(Read, at.Name, "", file.Why)
		}
	}
	return nil
}

func (r *resolver) hiddenByCaller(name string) bool {
	return slices.ContainsFunc(r.Hidden, func(h Restriction) bool { return !h.Builtin && plan.Within(name, h.Name) })
}

// reopenPublic is for Seatbelt, whose profile has no exception to a hidden folder.
func (r *resolver) reopenPublic() *plan.Failure {
	for _, file := range r.Public {
		if at := r.find(file.Name); runtime.GOOS == "darwin" && at.Type == plan.File && path.Base(at.Name) == path.Base(file.Name) && !r.reach.steers(at) {
			r.Readable, r.reopened = append(r.Readable, at.Path), append(r.reopened, at.Name)
		}
	}
	return nil
}

// PublicFile is a file in a credential store that holds no secret.
type PublicFile struct{ Name, Why string }
