package backend

import (
	"path"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// carver grants reading around what must stay closed. A rule holds an inode, so
// one on any name of a folder opens what lies beneath each of its names.
type carver struct {
	plan   *plan.Plan
	host   Host
	closed map[string]bool
	// above holds the folders on the way to what is closed, and unlisted those
	// on the way to a folder that the caller hid.
	above, unlisted resolve.FileSet
}

func newCarver(p *plan.Plan, req *resolve.Request, host Host) *carver {
	c := &carver{p, host, map[string]bool{}, req.Mounts.SetOf(resolve.Path{Name: "/"}), req.Mounts.SetOf()}
	for _, h := range req.Hidden {
		c.close(h.Name, h.Type == plan.Folder && !h.Builtin)
	}
	for _, s := range req.Strays {
		if s.Exposes == resolve.ExposesDevices || s.Exposes == resolve.ExposesQueues {
			c.close(s.Name, false)
		}
	}
	return c
}

func (c *carver) close(name string, unlisted bool) {
	c.closed[name] = true
	for folder := range resolve.Lineage(path.Dir(name)) {
		c.above.Add(folder)
		if unlisted {
			c.unlisted.Add(folder)
		}
	}
}

func (c *carver) isClosed(name string) bool {
	for folder := range resolve.Lineage(name) {
		if c.closed[folder] {
			return true
		}
	}
	return plan.Within(name, "/dev") && !plan.Within(name, "/dev/shm")
}

// carve grants reading top, less /dev and what is closed. Rules only grant, so
// a folder that holds one of those has each of its other entries granted instead.
func (c *carver) carve(top resolve.Path) *plan.Failure {
	const maxEntries = 20000
	switch {
	case top.Type == plan.Link, top.Type == plan.Device, c.isClosed(top.Name):
		return nil
	case !c.above.Has(top.Name):
		grantIfThere(c.plan, top, plan.ReadAll)
		return nil
	}
	// The right to list reaches every folder below. That shows the names in a
	// credential store, and must not show those in a folder that the caller hid.
	if !c.unlisted.Has(top.Name) {
		grantIfThere(c.plan, top, plan.List)
	}
	entries, whole := c.host.List(top.Name, maxEntries)
	if !whole && len(entries) > 0 {
		return plan.Fail(plan.Unavailable, "hide part of %q on the landlock backend: it has more than %d entries", top.Name, maxEntries)
	}
	for _, entry := range entries {
		if failure := c.carve(resolve.Path{Name: path.Join(top.Name, entry.Name), Type: entry.Type}); failure != nil {
			return failure
		}
	}
	return nil
}
