package backend

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/plan"
)

// resolver builds a Request.
type resolver struct {
	*Request
	*finder
	// asked and reopened are the paths that Write and Read name exactly.
	asked, reopened []string
}

// Resolve follows the links in spec's paths, adds confine's own rules, and
// settles what overlaps. It never walks the root.
func Resolve(spec Spec) (*Request, *plan.Failure) {
	r := &resolver{Request: &Request{Spec: spec}, finder: newFinder()}
	for _, step := range []func() *plan.Failure{
		r.findRoot, r.grantWrites, r.grantReads, r.grantSockets, r.grantDevices,
		r.coverGit, // It may grant more, so it comes before every restriction.
		r.protectPolicies, r.restrictAsked, r.hideCredentials,
		r.coverMounts, // It repeats each restriction, so it comes after them all.
		r.settle, r.findDir,
	} {
		if failure := step(); failure != nil {
			return nil, failure
		}
	}
	r.findNames()
	r.grantSystem()
	r.findOutside()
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
	switch r.Dir = at.Name; {
	case r.Layer != plan.Layer{} && plan.Within(at.Name, r.Root): // It may exist in the layer alone.
	case at.Type == plan.Missing:
		return plan.Fail(plan.Invalid, "use the working folder %q: %s", given, r.absence(at))
	case at.Type != plan.Folder || !r.can(at.Path, mayEnter):
		return plan.Fail(plan.Invalid, "use the working folder %q: it is not a folder that can be entered", given)
	case restricted(at.Name, r.Hidden):
		return plan.Fail(plan.Invalid, "use the working folder %q: it is hidden", given)
	}
	return nil
}

// settle lets restrictions win over grants, and drops what another rule already covers.
func (r *resolver) settle() *plan.Failure {
	r.Hidden = outermost(r.Hidden)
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
	for _, list := range []*[]Path{&r.Writable, &r.Readable, &r.GrantedSockets, &r.GrantedDevices} {
		*list = slices.DeleteFunc(*list, func(p Path) bool { return restricted(p.Name, r.Hidden) })
	}
	for _, name := range r.asked {
		if restricted(name, r.Hidden) {
			r.warn("%q is hidden, so --write does not open it", name)
		}
	}
	r.Protected = slices.DeleteFunc(outermost(r.Protected), func(p Restriction) bool { return restricted(p.Name, r.Hidden) })
	r.Writable = slices.DeleteFunc(outermost(r.Writable), func(p Path) bool {
		covered := restricted(p.Name, r.Protected)
		if covered {
			r.Readable = append(r.Readable, p)
		}
		return covered
	})
	r.Protected = slices.DeleteFunc(r.Protected, func(p Restriction) bool { return !within(p.Name, r.Writable) })
	return nil
}

type named interface{ name() string }

func (p Path) name() string { return p.Name }

// outermost drops each path that lies in another. Of two equal ones it keeps the later.
func outermost[T named](list []T) []T {
	slices.Reverse(list)
	// With the slash sorted first, what lies in a folder follows it directly.
	slices.SortStableFunc(list, func(a, b T) int {
		return strings.Compare(strings.ReplaceAll(a.name(), "/", "\x00"), strings.ReplaceAll(b.name(), "/", "\x00"))
	})
	kept := list[:0]
	for _, item := range list {
		if len(kept) == 0 || !plan.Within(item.name(), kept[len(kept)-1].name()) {
			kept = append(kept, item)
		}
	}
	return kept
}

// findOutside finds places for the canary. Two are enough, as a backend covers
// at most /tmp and /dev with file systems of its own.
func (r *resolver) findOutside() {
	for _, name := range slices.Concat([]string{os.TempDir(), "/tmp", "/var/tmp", path.Dir(r.Root)}, r.Homes, []string{"/dev/shm"}) {
		at := r.find(name)
		if at.Type != plan.Folder || within(at.Name, r.Writable) || restricted(at.Name, r.Hidden) || !r.can(at.Path, mayWrite|mayEnter) {
			continue
		}
		if r.Outside = append(r.Outside, at.Name); !r.covered(at.Name) {
			return
		}
	}
}

// covered reports whether a run with mounts of its own sees a fresh file system in place of name.
func (r *Request) covered(name string) bool {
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
		closed := plan.Within(at.Name, r.Root) || restricted(at.Name, r.Hidden) || restricted(at.Name, r.Protected)
		if at.Type == plan.Folder && !closed && f.can(at.Path, mayWrite|mayEnter) {
			return at.Name, true
		}
	}
	return "", false
}
