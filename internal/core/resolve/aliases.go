package resolve

import (
	"fmt"
	"maps"
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// MountFacts is what the host's mount table adds to a request.
type MountFacts struct {
	Mounts MountTable
	// Strays are the kernel's file systems that are mounted outside /proc, /sys and /dev.
	Strays []Stray
	// NameFolder holds the resolver's files, if an overlay may keep their covers in place.
	NameFolder string
}

// coverMounts repeats each restriction wherever else a mount shows its files.
func (r *resolver) coverMounts() *plan.Failure {
	var err error
	r.Mounts, err = readMountTable()
	if err != nil {
		return plan.Fail(plan.Setup, "read the mount table: %v", err)
	}
	r.reach.mounts = r.Mounts
	if failure := r.coverMountedLinks(); failure != nil {
		return failure
	}
	hidden, protected := slices.Clone(r.Hidden), slices.Clone(r.Protected)
	for _, given := range r.PolicyFiles {
		protected = append(protected, Restriction{Path: r.find(given).Path, Otherwise: plan.ProtectPolicy})
	}
	for _, p := range protected {
		r.protectAliases(p)
	}
	for _, h := range hidden {
		if failure := r.hideAliases(h); failure != nil {
			return failure
		}
	}
	if r.SystemReads {
		r.hideAnnexed()
	}
	return r.findStrays()
}

// coverMountedLinks deals with each link that resolving has followed and that a
// run can change only under another name. A grant may not pass
// through one, and the rest are held in place.
func (r *resolver) coverMountedLinks() *plan.Failure {
	exposed := map[string][]string{}
	for name, n := range r.seen {
		if n.kind != plan.Link || r.exposed(name) {
			continue
		}
		for _, twin := range r.Mounts.twins(name) {
			if r.exposed(twin) {
				exposed[name] = append(exposed[name], twin)
			}
		}
	}
	if len(exposed) == 0 {
		return nil
	}
	for _, rule := range r.Rules {
		if rule.Given == "" || rule.Kind == Hide || rule.Kind == Protect {
			continue
		}
		for _, link := range r.find(rule.Given).links {
			if twins := exposed[link]; len(twins) > 0 {
				failure := plan.Fail(plan.Invalid, "use --%s %q: it leads to %q through a link that a run could have made, at %q", rule.Kind, rule.Given, rule.Path, twins[0])
				failure.Link = plan.RefusedLink{Flag: string(rule.Kind), Target: rule.Path}
				return failure
			}
		}
	}
	for _, link := range slices.Sorted(maps.Keys(exposed)) {
		for _, twin := range exposed[link] {
			r.restrict(Protect, found{Path: Path{twin, plan.Link}}, Restriction{Builtin: true}, "", mountOf(link))
		}
	}
	return nil
}

// hideAnnexed keeps an allow-list of reads from reaching a mount that is not on it.
func (r *resolver) hideAnnexed() {
	grants := slices.Concat(r.Writable, r.Readable)
	for _, name := range systemFolders["linux"] {
		grants = append(grants, r.find(name).Path)
	}
	for point, grant := range r.Mounts.Annexed(grants) {
		if slices.ContainsFunc(grants, func(p Path) bool { return plan.Within(p.Name, point) }) {
			r.warn("%q can be read, as it lies in another mount of %q and holds a granted path", point, grant.Name)
			continue
		}
		r.restrict(Hide, r.find(point), Restriction{Builtin: true}, "", fmt.Sprintf("it is not granted, and lies in another mount of %q", grant.Name))
	}
}

// aliasesOf returns the other names of what lies at or in name, mounts included.
func (r *resolver) aliasesOf(kind Kind, name string) []string {
	aliases := r.Mounts.aliases(name)
	for _, m := range r.Mounts.beneath(name) {
		for _, alias := range r.Mounts.aliases(m.point) {
			switch {
			case plan.Within(alias, name), ofKernel(alias):
			case plan.Within(r.Root, alias):
				r.warn("--%s %q does not reach %q, which is mounted in it and holds the root", kind, name, alias)
			default:
				aliases = append(aliases, alias)
			}
		}
	}
	// A file is often switched off by mounting /dev/null over it, and the run's /proc is its own.
	return slices.DeleteFunc(aliases, func(alias string) bool {
		return slices.Contains(StandardDevices, alias) || plan.Within(alias, "/proc")
	})
}

func (r *resolver) protectAliases(p Restriction) {
	for _, alias := range r.aliasesOf(Protect, p.Name) {
		holdsGrant := slices.ContainsFunc(r.Writable, func(w Path) bool { return plan.Within(w.Name, alias) })
		lifted := p.Builtin && r.asked[alias]
		if (holdsGrant || r.exposed(alias)) && !lifted {
			r.restrict(Protect, r.findAlias(alias, p.Type), p, "", mountOf(p.Name))
		}
	}
}

func (r *resolver) hideAliases(h Restriction) *plan.Failure {
	for _, alias := range r.aliasesOf(Hide, h.Name) {
		at := r.findAlias(alias, h.Type)
		switch {
		case h.Builtin && r.reopens(alias):
			if failure := r.hideStore(at, mountOf(h.Name)); failure != nil {
				return failure
			}
		case plan.Within(r.Root, alias) && !plan.Within(r.Root, h.Name):
			return plan.Fail(plan.Invalid, "use the root %q: it lies in %q, which is another mount of the hidden %q", r.Root, alias, h.Name)
		default:
			r.restrict(Hide, at, h, "", mountOf(h.Name))
		}
	}
	return nil
}

// reopens reports whether a grant names store or something in it.
func (r *resolver) reopens(store string) bool {
	return slices.ContainsFunc(r.reopened, func(name string) bool { return plan.Within(name, store) })
}

// findAlias does not follow the alias of a link, as it is the link that is held in place.
func (r *resolver) findAlias(alias string, original plan.FileType) found {
	if original == plan.Link && r.node(alias).kind == plan.Link {
		return found{Path: Path{alias, plan.Link}}
	}
	return r.find(alias)
}

func mountOf(name string) string { return fmt.Sprintf("a mount shows %q there too", name) }
