package gateway

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Grants is all that may cross the gateway.
type Grants struct {
	// Hosts may be reached by the run.
	Hosts []Host
	// Ports, on the host's loopback, may be reached by the run.
	Ports []uint16
	// Publish lists ports of the run to offer on the host's loopback.
	Publish []uint16
	// Widenable says that hosts and ports may be added while the run goes on.
	Widenable bool
	// Inspector, if not nil, takes the connections to some of the hosts.
	Inspector Inspector
	// Asker, if not nil, is asked before a host is refused. It needs Widenable.
	Asker *Asker
}

// Empty reports whether nothing is granted.
func (g Grants) Empty() bool {
	return len(g.Hosts) == 0 && len(g.Ports) == 0 && len(g.Publish) == 0
}

// Validate reports grants that no host could honour.
func (g Grants) Validate() error {
	if slices.Contains(g.Ports, 0) || slices.Contains(g.Publish, 0) {
		return errors.New("a port must be a number from 1 to 65535")
	}
	for _, port := range g.Publish {
		for _, addr := range localhostAddrs() {
			if g.allowsAddr(addr, port) || slices.Contains(g.localhostPorts(), port) {
				return fmt.Errorf("publish port %d: it is also granted on the host's loopback, and a port leads one way only", port)
			}
		}
	}
	return nil
}

// portsOf returns the ports granted on a name that parseName returned.
func (g Grants) portsOf(name string) []uint16 {
	return g.portsWhere(func(h Host) bool { return h.matches(name) })
}

// localhostPorts returns the ports granted on names that clients take for
// loopback without asking a resolver.
func (g Grants) localhostPorts() []uint16 {
	return g.portsWhere(func(h Host) bool { return within(h.name, "localhost") })
}

func (g Grants) portsWhere(match func(Host) bool) []uint16 {
	var ports []uint16
	for _, h := range g.Hosts {
		if match(h) {
			ports = append(ports, h.ports()...)
		}
	}
	return distinct(ports)
}

func (g Grants) allowsAddr(addr netip.Addr, port uint16) bool {
	if isLocalhostAddr(addr) && slices.Contains(g.Ports, port) {
		return true
	}
	return slices.ContainsFunc(g.Hosts, func(h Host) bool {
		return h.addr.IsValid() && h.addr == addr && slices.Contains(h.ports(), port)
	})
}

func distinct(ports []uint16) []uint16 { return slices.Compact(slices.Sorted(slices.Values(ports))) }
