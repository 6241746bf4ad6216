package gateway

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
)

// Allow adds hosts and ports to a widenable gateway's grants: all of them, or none.
func (g *Gateway) Allow(more Grants) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !g.router.grants.Widenable:
		return errors.New("the run's grants were fixed at its start")
	case g.closed:
		return errors.New("the run has ended")
	case len(more.Hosts) > 0 && g.router.badProxy != nil:
		return g.router.badProxy
	}
	return g.grant(g.router.granted().with(more))
}

func (g *Gateway) openGrants() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.router.grants.hasNames() {
		// An address rather than a route: with none, AI_ADDRCONFIG asks for no A records.
		if err := g.inside.addAddress(standInRange()); err != nil {
			return err
		}
	}
	return g.grant(g.router.grants)
}

// grant puts grants in force, if every door that they need can be opened. That
// includes those of exact names, before the command can take their ports.
func (g *Gateway) grant(grants Grants) error {
	if err := grants.Validate(); err != nil {
		return err
	}
	doors, standIns, last := addressDoors(grants), maps.Clone(g.standIns), g.last
	for _, h := range grants.Hosts {
		if name, taken := g.names[h.addr]; taken {
			return fmt.Errorf("allow host %q: in this run that address stands for %s", h, name)
		}
		if _, known := standIns[h.name]; !known && h.name != "" && !h.wildcard && !within(h.name, "localhost") {
			last = nextStandIn(last, grants)
			standIns[h.name] = last
		}
	}
	for name, addr := range standIns {
		maps.Copy(doors, nameDoors(name, addr, grants.portsOf(name)))
	}
	serve, err := g.open(doors)
	if err != nil {
		return err
	}
	g.standIns, g.last = standIns, last
	for name, addr := range standIns {
		g.names[addr] = name
	}
	g.router.widened.Store(&grants)
	serve()
	return nil
}

// standIn returns the address at which the run reaches an allowed name.
func (g *Gateway) standIn(name string) (netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if addr, ok := g.standIns[name]; ok {
		return addr, nil
	}
	grants := g.router.granted()
	if len(g.standIns) >= maxNames+len(grants.Hosts) {
		return netip.Addr{}, overLimit("maxNames")
	}
	addr := nextStandIn(g.last, grants)
	serve, err := g.open(nameDoors(name, addr, grants.portsOf(name)))
	if err != nil {
		return netip.Addr{}, err
	}
	g.last, g.standIns[name], g.names[addr] = addr, addr, name
	serve()
	return addr, nil
}

func nextStandIn(last netip.Addr, grants Grants) netip.Addr {
	addr := last.Next()
	for grants.namesAddr(addr) {
		addr = addr.Next()
	}
	return addr
}

// doorMap says where each of some addresses in the run leads.
type doorMap map[netip.AddrPort]Host

func nameDoors(name string, standIn netip.Addr, ports []uint16) doorMap {
	doors := doorMap{}
	for _, port := range ports {
		doors[netip.AddrPortFrom(standIn, port)] = Host{name: name, port: port}
	}
	return doors
}

// addressDoors returns the grants that the run reaches at their real addresses.
func addressDoors(grants Grants) doorMap {
	doors := doorMap{}
	for _, addr := range localhostAddrs() {
		maps.Copy(doors, nameDoors("localhost", addr, grants.localhostPorts()))
		for _, port := range grants.Ports {
			doors[netip.AddrPortFrom(addr, port)] = Host{addr: addr, port: port}
		}
	}
	for _, h := range grants.Hosts {
		for _, port := range h.ports() {
			if h.addr.IsValid() {
				doors[netip.AddrPortFrom(h.addr, port)] = Host{addr: h.addr, port: port}
			}
		}
	}
	return doors
}

// open listens at every door that is not open yet, or at none. They accept once
// serve is called. Both need g.mu.
func (g *Gateway) open(doors doorMap) (serve func(), err error) {
	listeners := map[netip.AddrPort]listener{}
	for at, to := range doors {
		if g.doors[at] {
			continue
		}
		l, err := g.listen(at, to)
		if at.Addr() == netip.IPv6Loopback() && lacksIPv6(err) {
			continue
		} else if err != nil {
			for _, l := range listeners {
				l.Close()
			}
			return nil, err
		}
		listeners[at] = l
	}
	return func() {
		for at, l := range listeners {
			g.doors[at] = true
			g.forward(l, doors[at])
		}
	}, nil
}

func (g *Gateway) listen(at netip.AddrPort, to Host) (listener, error) {
	if to.addr.IsValid() && !to.addr.IsLoopback() {
		if err := g.inside.addLocalRoute(to.addr); err != nil {
			return nil, err
		}
	}
	return g.inside.listen(at)
}
