package backend

import (
	"slices"

	"github.com/confine/confine/internal/plan"
)

// restrict protects or hides what at names, and holds the links that lead there
// in place. It reports whether there was anything to restrict.
func (r *resolver) restrict(kind Kind, at found, how Restriction, given, why string) bool {
	for _, link := range at.links {
		if within(link, r.Writable) {
			r.Protected = append(r.Protected, Restriction{Path{link, plan.Link}, how.Builtin, how.Otherwise})
		}
	}
	if at.barrier != "" && within(at.barrier, r.Writable) {
		at.Path = Path{at.barrier, plan.Folder} // The command could open it with chmod.
	}
	if how.Path = at.Path; at.Type == plan.Missing {
		return false
	}
	if kind == Hide {
		r.Hidden = append(r.Hidden, how)
	} else {
		r.Protected = append(r.Protected, how)
	}
	r.note(kind, at.Name, given, why)
	return true
}

func (r *resolver) protectPolicies() *plan.Failure {
	for _, given := range r.PolicyFiles {
		at := r.find(given)
		if slices.ContainsFunc(append(at.links, at.Name), func(name string) bool { return within(name, r.Writable) }) {
			r.restrict(Protect, at, Restriction{Otherwise: plan.ProtectPolicy}, given, "the next run reads it")
		}
	}
	return nil
}

func (r *resolver) restrictAsked() *plan.Failure {
	for _, given := range r.Protect {
		at := r.find(given)
		if r.restrict(Protect, at, Restriction{}, given, "") || !within(at.Name, r.Writable) {
			continue
		}
		if !r.dangles(given, at) {
			return plan.Fail(plan.Invalid, "protect %q: it does not exist, so the command could create it", given).
				WithHint("create it first, or protect the folder that would hold it")
		}
		r.warn("--protect holds the link %q but not its target %q, which does not exist", given, at.Name)
	}
	for _, given := range r.Hide {
		at := r.find(given)
		if plan.Within(at.Name, "/proc") {
			return plan.Fail(plan.Invalid, "hide %q: nothing in /proc can be hidden by name", given)
		}
		if !r.restrict(Hide, at, Restriction{}, given, "") && at.barrier == "" {
			r.warn("--hide %q hides nothing: it does not exist", given)
		}
	}
	return nil
}

func (r *resolver) hideCredentials() *plan.Failure {
	asked := r.Hidden
	r.Hidden = nil
	for name, why := range r.credentialPaths() {
		if failure := r.hideStore(r.find(name), why); failure != nil {
			return failure
		}
	}
	r.Hidden = append(r.Hidden, asked...) // Of two equal rules, the caller's stays.
	return nil
}

// hideStore hides a credential store, less what a grant names inside it.
func (r *resolver) hideStore(at found, why string) *plan.Failure {
	const maxEntries = 4096
	open := r.can(at.Path, mayRead) || at.Type == plan.Folder && r.can(at.Path, mayEnter)
	// A store that is switched off is often a link to /dev/null.
	harmless := at.Type == plan.Device || at.Name == "/" || r.covered(at.Name) && at.Type != plan.Folder && at.Type != plan.File
	if harmless || !open && !within(at.Name, r.Writable) || slices.Contains(r.reopened, at.Name) || restricted(at.Name, r.Hidden) {
		return nil
	}
	inside := func(name string) bool { return plan.Within(name, at.Name) }
	if slices.Contains(names(r.GrantedSockets), at.Name) {
		return nil
	}
	if !slices.ContainsFunc(r.reopened, inside) && !slices.ContainsFunc(names(r.GrantedSockets), inside) {
		r.restrict(Hide, at, Restriction{Builtin: true}, "", why)
		return nil
	}
	entries, whole := List(at.Name, maxEntries)
	if !whole {
		return plan.Fail(plan.Invalid, "reopen part of %q: its other entries cannot all be listed, to stay hidden", at.Name)
	}
	for _, entry := range entries {
		if entry.Type == plan.Link {
			continue
		}
		if failure := r.hideStore(r.find(at.Name+"/"+entry.Name), why); failure != nil {
			return failure
		}
	}
	return nil
}
