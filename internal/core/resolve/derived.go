package resolve

import (
	"path"

	"github.com/confine/confine/internal/core/plan"
)

// Derived checks the paths that nobody typed: a toolchain's folders, and the
// files that name them. What fails is left out, where a typed path would refuse
// the run. It is not safe for concurrent use.
type Derived struct {
	resolver
	// stores holds where each credential store leads, and storeNames what it is called.
	stores, storeNames PathSet
}

// NewDerived returns the checks for a run that can write the given paths.
func NewDerived(writable []string) *Derived {
	d := &Derived{resolver: resolver{Request: &Request{Spec: Spec{Homes: Homes()}}, finder: newFinder()}, stores: PathSet{}, storeNames: PathSet{}}
	mounts, _ := readMountTable() // Without the table, Resolve refuses the run.
	d.reach = d.reachOf(writable, nil, mounts)
	for name := range d.credentialPaths() {
		if at := d.find(name); at.Type != plan.Missing && !d.switchedOff(at) {
			d.stores[at.Name], d.storeNames[name] = true, true
		}
	}
	return d
}

// Grantable reports whether name may become a grant: no run can have led it out
// of a writable path, and it does not lead into a credential store.
func (d *Derived) Grantable(name string) bool {
	at := d.find(name)
	return at.barrier == "" && d.reach.escape(at) == "" && !d.stores.Holds(at.Name)
}

// Unchanged reports whether name is grantable, and no run can have changed what it holds.
func (d *Derived) Unchanged(name string) bool {
	return d.Grantable(name) && d.outOfReach(d.find(name))
}

// Configures is Unchanged for a file of which only harmless settings are used.
// Such a file may itself be a store, as ~/.npmrc is.
func (d *Derived) Configures(name string) bool {
	at := d.find(name)
	isStore := d.storeNames[path.Join(d.find(path.Dir(name)).Name, path.Base(name))]
	return at.barrier == "" && d.outOfReach(at) && (isStore || !d.stores.Holds(at.Name))
}

// Certifies is Unchanged for a file of which only the certificates are used.
// They are public, so the file may lie in a store.
func (d *Derived) Certifies(name string) bool {
	at := d.find(name)
	return at.barrier == "" && d.outOfReach(at)
}

func (d *Derived) outOfReach(at found) bool {
	return !d.reach.steers(at) && !d.reach.holds(at.Name)
}
