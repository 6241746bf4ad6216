package resolve

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// resolver builds a Request.
type resolver struct {
	*Request
	*finder
	givenRoot string
	// asked holds what Write names exactly, and reopened what Read and Sockets do.
	// They lift confine's own rules, so they hold no name that a run could have steered.
	asked    PathSet
	reopened []string
	// gitFiles are already protected. Several grants can lead to one repository.
	gitFiles PathSet
	// writable indexes the first indexed paths of Writable.
	writable PathSet
	indexed  int
}

// exposed reports whether name lies in a writable path. It is for the steps
// before settle, in which Writable only grows.
func (r *resolver) exposed(name string) bool {
	if r.writable == nil {
		r.writable = PathSet{}
	}
	for ; r.indexed < len(r.Writable); r.indexed++ {
		r.writable[r.Writable[r.indexed].Name] = true
	}
	return r.writable.Holds(name)
}

// Resolve follows the links in spec's paths, adds confine's own rules, and
// settles what overlaps. It walks the root only for a pattern.
func Resolve(spec Spec) (*Request, *plan.Failure) {
	r := &resolver{Request: &Request{Spec: spec}, finder: newFinder(), givenRoot: spec.Root, asked: PathSet{}, gitFiles: PathSet{}}
	for _, step := range []func() *plan.Failure{
		r.checkLinks, // It comes first, so that no other refusal gives advice about a planted target.
		r.findRoot, r.grantWrites, r.grantReads, r.grantSockets, r.grantDevices,
		r.coverGit,   // It may grant more, so it comes before every restriction.
		r.checkLinks, // Again, for the links in what git added.
		r.protectPolicies, r.restrictAsked, r.holdHomes, r.reopenPublic, r.hideCredentials, r.closeControl,
		r.coverMounts, // It repeats each restriction, so it comes after them all.
		r.showPublic,  // It tells the caller's rules from confine's, which settle merges.
		r.settle, r.findDir,
	} {
		if failure := step(); failure != nil {
			return nil, failure
		}
	}
	r.findNames()
	r.grantSystem()
	r.findOutside()
	if runtime.GOOS == "darwin" {
		r.Misspelled = checkSpelling(r.Request, spelling)
	}
	return r.Request, nil
}

func (r *resolver) note(kind Kind, name, given, why string) {
	r.Rules = append(r.Rules, Rule{kind, name, given, why})
}

func (r *resolver) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// absence says why at leads nowhere.
func (r *resolver) absence(at found) string {
	if at.barrier == "" {
		return "it does not exist"
	}
	if r.uid == 0 {
		return fmt.Sprintf("without its capabilities root cannot enter %q", at.barrier)
	}
	return fmt.Sprintf("you cannot enter %q", at.barrier)
}

// ofKernel reports whether writing to name would be writing to the system itself.
func ofKernel(name string) bool {
	return name == "/" || plan.WithinAny(name, []string{"/proc", "/sys", "/dev"}) && !plan.Within(name, "/dev/shm")
}

func (r *resolver) findRoot() *plan.Failure {
	given := r.Root
	at := r.find(given)
	refuse := func(why string) *plan.Failure { return plan.Fail(plan.Invalid, "use the root %q: %s", given, why) }
	hint := "choose a folder of your own"
	if r.uid == 0 {
		hint = "a run has no capabilities, so root too needs the folder's permission: run as its owner, or change its owner or mode"
	}
	switch {
	case at.barrier != "":
		return refuse(r.absence(at)).WithHint(hint)
	case at.Type == plan.Missing:
		return refuse(r.absence(at)).WithHint("create it first")
	case at.Type != plan.Folder:
		return refuse("it is not a folder")
	case ofKernel(at.Name):
		return refuse("it would make the system itself writable").WithHint("choose a project folder")
	case !r.can(at.Path, mayWrite|mayEnter) && r.Layer.Copy == "":
		return refuse("it is not writable").WithHint(hint)
	}
	r.Root, r.Writable = at.Name, []Path{at.Path}
	r.note(Root, at.Name, given, "")
	return nil
}

func (r *resolver) findDir() *plan.Failure {
	given := r.Dir
	if !path.IsAbs(given) {
		r.Dir = r.Root + "/" + given
	}
	at := r.find(r.Dir)
	r.Dir = at.Name
	switch {
	case r.Layer != plan.Layer{} && plan.Within(at.Name, r.Root): // It may exist in the layer alone.
	case at.Type == plan.Missing:
		return plan.Fail(plan.Invalid, "use the working folder %q: %s", given, r.absence(at))
	case at.Type != plan.Folder || !r.can(at.Path, mayEnter):
		return plan.Fail(plan.Invalid, "use the working folder %q: it is not a folder that can be entered", given)
	case Restricted(at.Name, r.Hidden):
		return plan.Fail(plan.Invalid, "use the working folder %q: it is hidden", given)
	}
	return nil
}

// settle lets restrictions win over grants, and drops what another rule already covers.
func (r *resolver) settle() *plan.Failure {
	r.Hidden = fold(r.Hidden, func(outer *Restriction, inner Restriction) {
		// The names in a store may show, and those in a folder that the caller hid may not.
		outer.Builtin = outer.Builtin && (inner.Builtin || inner.Type != plan.Folder)
	})
	for _, h := range r.Hidden {
		if !plan.Within(r.Root, h.Name) {
			continue
		}
		failure := plan.Fail(plan.Invalid, "use the root %q: it lies in the hidden folder %q", r.Root, h.Name)
		if h.Builtin {
			failure.WithHint("reopen it with " + plan.Flag("--read", r.Root))
		}
		return failure
	}
	hidden := SetOf(r.Hidden)
	for _, p := range r.Writable {
		if r.asked[p.Name] && hidden.Holds(p.Name) {
			r.warn("%q is hidden, so --write does not open it", p.Name)
		}
	}
	for _, list := range []*[]Path{&r.Writable, &r.Readable, &r.GrantedSockets, &r.GrantedDevices} {
		*list = slices.DeleteFunc(*list, func(p Path) bool { return hidden.Holds(p.Name) })
	}
	r.Protected = slices.DeleteFunc(r.Protected, func(p Restriction) bool { return hidden.Holds(p.Name) })
	r.Protected = fold(r.Protected, func(outer *Restriction, inner Restriction) {
		if inner.Otherwise != outer.Otherwise {
			outer.Otherwise = "" // Declaring the outer rule would say nothing of the inner one.
		}
		if outer.Builtin && !inner.Builtin {
			outer.Asked = inner.Name
		}
	})
	protected := SetOf(r.Protected)
	r.Writable = slices.DeleteFunc(Outermost(r.Writable), func(p Path) bool {
		covered := protected.Holds(p.Name)
		if covered {
			r.Readable = append(r.Readable, p)
		}
		return covered
	})
	writable := SetOf(r.Writable)
	r.Protected = slices.DeleteFunc(r.Protected, func(p Restriction) bool { return !writable.Holds(p.Name) })
	return nil
}

type named interface{ name() string }

func (p Path) name() string { return p.Name }

// Outermost drops each path that lies in another. Of two equal ones it keeps the later.
func Outermost[T named](list []T) []T { return fold(list, func(*T, T) {}) }

// fold is outermost, and lets each path that stays take over from those that it covers.
func fold[T named](list []T, absorb func(outer *T, inner T)) []T {
	slices.Reverse(list)
	slices.SortStableFunc(list, func(a, b T) int { return comparePaths(a.name(), b.name()) })
	kept := list[:0]
	for _, item := range list {
		if len(kept) > 0 && plan.Within(item.name(), kept[len(kept)-1].name()) {
			absorb(&kept[len(kept)-1], item)
		} else {
			kept = append(kept, item)
		}
	}
	return kept
}

// comparePaths sorts the slash first, so that what lies in a folder follows it directly.
func comparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// findOutside finds places for the canary. Two are enough, as a backend covers
// at most /tmp and /dev with file systems of its own.
func (r *resolver) findOutside() {
	writable := r.Mounts.SetOf(r.Writable...)
	for _, name := range slices.Concat([]string{os.TempDir(), "/tmp", "/var/tmp", path.Dir(r.Root)}, r.Homes, []string{"/dev/shm"}) {
		at := r.find(name)
		if at.Type != plan.Folder || r.reach.escape(at) != "" {
			continue
		}
		if writable.Covers(at.Name) || Restricted(at.Name, r.Hidden) || !r.can(at.Path, mayWrite|mayEnter) {
			continue
		}
		r.Outside = append(r.Outside, at.Name)
		if !r.Covered(at.Name) {
			return
		}
	}
}

// Covered reports whether a run with mounts of its own sees a fresh file system in place of name.
func (r *Request) Covered(name string) bool {
	return plan.Within(name, "/dev") || r.PrivateTmp && plan.Within(name, "/tmp")
}

// ThrowawayParent returns the folder in which to make one for this run alone:
// preferred if it is not empty, or else the first usable temporary folder.
func (r *Request) ThrowawayParent(preferred string) (string, bool) {
	f, candidates := newFinder(), []string{os.TempDir(), "/tmp", "/var/tmp", "/dev/shm"}
	if preferred != "" {
		candidates = []string{preferred}
	}
	for _, name := range candidates {
		at := f.find(name)
		closed := plan.Within(at.Name, r.Root) || Restricted(at.Name, r.Hidden) || Restricted(at.Name, r.Protected)
		if at.Type == plan.Folder && !closed && r.reach.escape(at) == "" && f.can(at.Path, mayWrite|mayEnter) {
			return at.Name, true
		}
	}
	return "", false
}
