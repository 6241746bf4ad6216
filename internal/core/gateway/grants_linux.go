package gateway

import (
	"net/netip"
	"slices"
)

// with returns the union of g and more's hosts and ports. It shares no memory with g.
func (g Grants) with(more Grants) Grants {
	g.Hosts, g.Ports = slices.Clone(g.Hosts), distinct(slices.Concat(g.Ports, more.Ports))
	for _, h := range more.Hosts {
		if !slices.Contains(g.Hosts, h) {
			g.Hosts = append(g.Hosts, h)
		}
	}
	return g
}

// hasNames reports whether the run may ever be given a stand-in.
func (g Grants) hasNames() bool { return len(g.Hosts) > 0 || g.Widenable }

func (g Grants) namesAddr(addr netip.Addr) bool {
	return slices.ContainsFunc(g.Hosts, func(h Host) bool { return h.addr == addr })
}

// allows reports whether a grant names a destination.
func (g Grants) allows(to Host) bool {
	return g.allowsAddr(to.addr, to.port) || slices.Contains(g.portsOf(to.name), to.port)
}
