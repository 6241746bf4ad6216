package backend

import (
	"path"

	"github.com/confine/confine/internal/core/plan"
)

// carver grants reading around what must stay closed. A rule holds an inode, so
// one on any name of a folder opens what lies beneath each of its names.
type carver struct {
	plan   *plan.Plan
	host   Host
	closed map[string]bool
	// above holds the folders on the way to what is closed, and unlisted those
	// on the way to a folder that the caller hid.
	above, unlisted fileSet
}

func newCarver(p *plan.Plan, req *Request, host Host) *carver {
	c := &carver{p, host, map[string]bool{}, req.table.setOf(Path{Name: "/"}), req.table.setOf()}
	for _, h := range req.Hidden {
		c.close(h.Name, h.Type == plan.Folder && !h.Builtin)
	}
	for _, s := range req.strays {
		if s.exposes == exposesDevices || s.exposes == exposesQueues {
			c.close(s.Name, false)
		}
	}
	return c
}

func (c *carver) close(name string, unlisted bool) {
	c.closed[name] = true
	for folder := range lineage(path.Dir(name)) {
		c.above.add(folder)
		if unlisted {
			c.unlisted.add(folder)
		}
	}
}

func (c *carver) isClosed(name string) bool {
	for folder := range lineage(name) {
		if c.closed[folder] {
			return true
		}
	}
	return plan.Within(name, "/dev") && !plan.Within(name, "/dev/shm")
}

// carve grants reading top, less /dev and what is closed. Rules only grant, so
// a folder that holds one of those has each of its other entries granted instead.
func (c *carver) carve(top Path) *plan.Failure {
	const maxEntries = 20000
	switch {
	case top.Type == plan.Link, top.Type == plan.Device, c.isClosed(top.Name):
		return nil
	case !c.above.has(top.Name):
		grantIfThere(c.plan, top, plan.ReadAll)
		return nil
	}
	// The right to list reaches every folder below. That shows the names in a
	// credential store, and must not show those in a folder that the caller hid.
	if !c.unlisted.has(top.Name) {
		grantIfThere(c.plan, top, plan.List)
	}
	entries, whole := c.host.List(top.Name, maxEntries)
	if !whole && len(entries) > 0 {
		return plan.Fail(plan.Unavailable, "hide part of %q on the landlock backend: it has more than %d entries", top.Name, maxEntries)
	}
	for _, entry := range entries {
		if failure := c.carve(Path{path.Join(top.Name, entry.Name), entry.Type}); failure != nil {
			return failure
		}
	}
	return nil
}
