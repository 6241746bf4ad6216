package resolve

import (
	"slices"
	"strconv"

	"github.com/confine/confine/internal/core/plan"
)

// restrict protects or hides what at names, and holds the links that lead there
// in place. It reports whether there was anything to restrict.
func (r *resolver) restrict(kind Kind, at found, how Restriction, given, why string) bool {
	r.holdLinks(at, how)
	if r.exposed(at.barrier) {
		at.Path = Path{at.barrier, plan.Folder} // The command could open it with chmod.
	}
	how.Path = at.Path
	if at.Type == plan.Missing {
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

// holdLinks keeps a run from changing where at leads for the next one.
func (r *resolver) holdLinks(at found, how Restriction) {
	for _, link := range at.links {
		if r.exposed(link) {
			how.Path = Path{link, plan.Link}
			r.Protected = append(r.Protected, how)
		}
	}
}

// checkBarrier refuses a rule whose path lies behind a folder that a run could
// have closed. Covering that folder is not enough, as a link in it may lead out.
func (r *resolver) checkBarrier(at found, what string) *plan.Failure {
	return r.checkBarrierIn(r.finder, at, what)
}

func (r *resolver) checkBarrierIn(view *finder, at found, what string) *plan.Failure {
	if !r.exposed(at.barrier) || !view.node(at.barrier).owned {
		return nil
	}
	return plan.Fail(plan.Invalid, "%s: the folder %q is closed, and a run could open it again", what, at.barrier).
		WithHint("open it with " + plan.Flag("chmod u+rx", view.onDisk(at.barrier)))
}

func (r *resolver) protectPolicies() *plan.Failure {
	for _, given := range r.PolicyFiles {
		at := r.find(given)
		if r.exposed(at.Name) || r.exposed(at.barrier) || slices.ContainsFunc(at.links, r.exposed) {
			r.restrict(Protect, at, Restriction{Otherwise: plan.ProtectPolicy}, given, "the next run reads it")
		}
	}
	return nil
}

func (r *resolver) restrictAsked() *plan.Failure {
	protect, protectPatterns := r.splitPatterns(r.Protect)
	hide, hidePatterns := r.splitPatterns(r.Hide)
	for _, given := range protect {
		at := r.find(given)
		if failure := r.checkBarrier(at, "protect "+strconv.Quote(given)); failure != nil {
			return failure
		}
		if r.restrict(Protect, at, Restriction{}, given, "") || !r.exposed(at.Name) {
			continue
		}
		if !r.dangles(given, at) {
			return plan.Fail(plan.Invalid, "protect %q: it does not exist, so the command could create it%s", given, aboutChoices(given)).
				WithHint("create it first, or protect the folder that would hold it")
		}
		r.warn("--protect holds the link %q but not its target %q, which does not exist", given, at.Name)
	}
	for _, given := range hide {
		at := r.find(given)
		if plan.Within(at.Name, "/proc") {
			return plan.Fail(plan.Invalid, "hide %q: nothing in /proc can be hidden by name", given)
		}
		if failure := r.checkBarrier(at, "hide "+strconv.Quote(given)); failure != nil {
			return failure
		}
		if !r.restrict(Hide, at, Restriction{}, given, "") && at.barrier == "" {
			r.warn("--hide %q hides nothing: it does not exist%s", given, aboutChoices(given))
		}
	}
	return r.restrictMatches(protectPatterns, hidePatterns)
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

// holdHomes keeps a run from making the next one look for the stores elsewhere.
func (r *resolver) holdHomes() *plan.Failure {
	for _, home := range r.Homes {
		at := r.find(home)
		if failure := r.checkBarrier(at, "hide the credential stores in "+strconv.Quote(home)); failure != nil {
			return failure
		}
		if at.Type == plan.Folder {
			r.holdLinks(at, Restriction{Builtin: true})
		}
	}
	return nil
}

// switchedOff reports whether a store leads to nothing worth hiding, which is often /dev/null.
func (r *resolver) switchedOff(at found) bool {
	return at.Type == plan.Device || at.Name == "/" || r.Covered(at.Name) && at.Type != plan.Folder && at.Type != plan.File
}

// hideStore hides a credential store, less what a grant names inside it.
func (r *resolver) hideStore(at found, why string) *plan.Failure {
	const maxEntries = 4096
	if failure := r.checkBarrier(at, "hide "+strconv.Quote(at.Name)); failure != nil {
		return failure
	}
	open := r.can(at.Path, mayRead) || at.Type == plan.Folder && r.can(at.Path, mayEnter)
	if r.switchedOff(at) || !open && !r.exposed(at.Name) || slices.Contains(r.reopened, at.Name) {
		return nil
	}
	r.holdLinks(at, Restriction{Builtin: true})
	if Restricted(at.Name, r.Hidden) {
		return nil
	}
	if !slices.ContainsFunc(r.reopened, func(name string) bool { return plan.Within(name, at.Name) }) {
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
