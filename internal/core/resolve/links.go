package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// reach is where an earlier run with the same policy could write, and so which
// links it could have made.
type reach struct {
	// writable holds each grant as it resolves now, nested ones too. Folding them
	// would let a link to a folder above vouch for itself.
	writable PathSet
	// fixed holds those whose own names pass through no link in a writable path.
	fixed PathSet
	// mounts give a file other names, by which it may be writable too.
	mounts MountTable
}

// reachOf takes the root and the write grants as given, and paths that are already resolved.
func (f *finder) reachOf(given []string, resolved []Path, mounts MountTable) reach {
	r := reach{writable: SetOf(resolved), fixed: SetOf(resolved), mounts: mounts}
	var grants []found
	for _, name := range given {
		at := f.find(name)
		if len(at.links) > 0 && strings.Contains(name, "..") {
			// "a/.." makes a itself writable, so a may have been a folder in the last run.
			r.writable[f.find(path.Clean(f.absolute(name))).Name] = true
		}
		if at.Type != plan.Missing {
			r.writable[at.Name], grants = true, append(grants, at)
		}
	}
	for _, at := range grants {
		if !r.steers(at) {
			r.fixed[at.Name] = true
		}
	}
	return r
}

// holds reports whether a run could have changed the file at name, under any of its names.
func (r reach) holds(name string) bool {
	return r.writable.Holds(name) || slices.ContainsFunc(r.mounts.twins(name), r.writable.Holds)
}

// steers reports whether a run could have chosen where at leads.
func (r reach) steers(at found) bool { return slices.ContainsFunc(at.links, r.holds) }

// escape returns a link through which a run could have led at out of a writable
// path, or nothing. A link that stays inside is safe only while that path stays
// what it is, so a path that is named through a link of its own does not count.
// Nor does one that holds the link only through a mount.
func (r reach) escape(at found) string {
	for _, link := range at.links {
		folder := r.writable.innermost(link)
		if folder == "" && r.holds(link) {
			return link
		}
		if folder != "" && (!plan.Within(at.Name, folder) || !r.fixed.Holds(link)) {
			return link
		}
	}
	return ""
}

// checkLinks refuses a root or a grant that an earlier run could have redirected.
func (r *resolver) checkLinks() *plan.Failure {
	r.reach = r.reachOf(append([]string{r.givenRoot}, r.Write...), r.Writable, MountTable{}) // coverMounts looks again, with them.
	for _, group := range []struct {
		kind  Kind
		given []string
	}{{Root, []string{r.givenRoot}}, {Write, r.Write}, {Read, r.Read}, {Socket, r.Sockets}, {Device, r.Devices}} {
		for _, given := range group.given {
			at := r.find(given)
			link := r.reach.escape(at)
			if link == "" || at.Type == plan.Missing {
				continue
			}
			return refuseLink(group.kind, given, at.Name, link)
		}
	}
	return nil
}

// CheckLinks refuses a path that confine uses on behalf of runs, such as the
// report's folder, if one that can write the given paths could have redirected
// it. The path need not exist yet.
func CheckLinks(flag Kind, given string, writable []string) *plan.Failure {
	f := newFinder()
	at := f.find(given)
	if len(at.links) == 0 {
		return nil
	}
	mounts, err := readMountTable()
	if err != nil {
		return plan.Fail(plan.Setup, "read the mount table: %v", err)
	}
	link := f.reachOf(writable, nil, mounts).escape(at)
	if link == "" {
		return nil
	}
	return refuseLink(flag, given, at.Name, link)
}

func refuseLink(flag Kind, given, target, link string) *plan.Failure {
	failure := plan.Fail(plan.Invalid, "use --%s %q: it leads to %q through the link %q, which a run could have made", flag, given, target, link)
	failure.Link = plan.RefusedLink{Flag: string(flag), Target: target}
	return failure
}
