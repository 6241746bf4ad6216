package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

// Gateway serves one run that has a network of its own.
//
// Each allowed name gets a stand-in address that is local to the run, and
// the gateway listens there on the name's ports. So the listener that accepts a
// connection says where it leads, and clients need no set-up.
type Gateway struct {
	grants Grants
	inside Inside
	router *router
	relay  *relay
	// lookups holds a token for each query that waits for the host's resolver.
	lookups chan struct{}

	mu       sync.Mutex
	standIns map[string]netip.Addr
	names    map[netip.Addr]string
	last     netip.Addr // the latest stand-in
	// refusals counts the queries of each type that have been refused for a target.
	refusals map[string]*queryCounts
}

// standInRange is the run's own address and, after it, the stand-ins. The range
// is reserved for benchmarks, so it shadows no real host.
func standInRange() netip.Prefix {
	return netip.PrefixFrom(plan.OwnAddress(), 15)
}

// Start answers the run's lookups and opens its grants. It passes each refusal
// to deny, from any goroutine, until Close returns.
func Start(grants Grants, inside Inside, deny func(plan.Denial)) (*Gateway, error) {
	router, err := newRouter(grants)
	if err != nil {
		unix.Close(inside.DNS)
		return nil, err
	}
	return start(router, inside, deny)
}

func start(router *router, inside Inside, deny func(plan.Denial)) (*Gateway, error) {
	g := &Gateway{
		grants: router.grants, inside: inside, router: router, relay: newRelay(deny),
		refusals: map[string]*queryCounts{},
		lookups:  make(chan struct{}, maxLookups),
		standIns: map[string]netip.Addr{}, names: map[netip.Addr]string{}, last: standInRange().Addr(),
	}
	for _, step := range []func() error{g.serveDNS, g.grants.Validate, g.openNames, g.openAddresses, g.publish} {
		if err := step(); err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

// Close delivers what the run has already sent, for at most a second, and then
// releases every goroutine and descriptor. Call it when the run is dead.
func (g *Gateway) Close() { g.relay.close() }

// Review checks a denial that the tracer inferred from an attempt on an address.
// It drops one that was granted, and puts the name in place of a stand-in. Any
// other kind of denial passes unchanged.
func (g *Gateway) Review(d plan.Denial) (plan.Denial, bool) {
	at, err := netip.ParseAddrPort(d.Target)
	if d.Op != plan.OpConnect || d.Why != "" || err != nil {
		return d, true
	}
	to := Host{addr: at.Addr().WithZone("").Unmap(), port: at.Port()}
	g.mu.Lock()
	name, isStandIn := g.names[to.addr]
	g.mu.Unlock()
	switch {
	case g.grants.allowsAddr(to.addr, to.port), isLocalhostAddr(to.addr) && slices.Contains(g.grants.localhostPorts(), to.port):
		return d, false
	case isStandIn:
		// To sort a name's addresses, getaddrinfo connects to port 0 and sends nothing.
		if to.port == 0 || slices.Contains(g.grants.portsOf(name), to.port) {
			return d, false
		}
		to = Host{name: name, port: to.port}
		d.Target = to.String()
	case len(g.grants.Hosts) > 0 && to.addr == standInRange().Addr():
		return d, false
	case to.port == 0:
		return d, !slices.ContainsFunc(g.grants.Hosts, func(h Host) bool { return h.addr == to.addr })
	}
	if hint := to.hint(); hint != "" || d.Hint != "--allow-network" {
		d.Hint = hint
	}
	return d, true
}

// openNames opens the exact names before the command can take their ports.
func (g *Gateway) openNames() error {
	if len(g.grants.Hosts) == 0 {
		return nil
	}
	// An address rather than a route: with none, AI_ADDRCONFIG asks for no A records.
	if err := g.inside.addAddress(standInRange()); err != nil {
		return err
	}
	for _, h := range g.grants.Hosts {
		if h.name != "" && !h.wildcard && !within(h.name, "localhost") {
			if _, err := g.standIn(h.name); err != nil {
				return err
			}
		}
	}
	return nil
}

// standIn returns the address at which the run reaches an allowed name.
func (g *Gateway) standIn(name string) (netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if addr, ok := g.standIns[name]; ok {
		return addr, nil
	}
	if len(g.standIns) >= maxNames+len(g.grants.Hosts) {
		return netip.Addr{}, overLimit("maxNames")
	}
	addr := g.last.Next()
	for slices.ContainsFunc(g.grants.Hosts, func(h Host) bool { return h.addr == addr }) {
		addr = addr.Next()
	}
	ports := g.grants.portsOf(name)
	var listeners []listener
	for _, port := range ports {
		l, err := g.inside.listen(netip.AddrPortFrom(addr, port))
		if err != nil {
			for _, l := range listeners {
				l.Close()
			}
			return netip.Addr{}, err
		}
		listeners = append(listeners, l)
	}
	for i, l := range listeners {
		g.forward(l, Host{name: name, port: ports[i]})
	}
	g.last, g.standIns[name], g.names[addr] = addr, addr, name
	return addr, nil
}

func (g *Gateway) forward(l listener, to Host) {
	g.relay.serve(l, fromRun, func(ctx context.Context, _ stream) (stream, error) {
		return g.router.dial(ctx, to)
	})
}

// openAddresses opens the grants that the run reaches at their real addresses.
func (g *Gateway) openAddresses() error {
	doors := map[netip.AddrPort]Host{}
	for _, addr := range localhostAddrs() {
		for _, port := range g.grants.localhostPorts() {
			doors[netip.AddrPortFrom(addr, port)] = Host{name: "localhost", port: port}
		}
		for _, port := range g.grants.Ports {
			doors[netip.AddrPortFrom(addr, port)] = Host{addr: addr, port: port}
		}
	}
	for _, h := range g.grants.Hosts {
		if !h.addr.IsValid() {
			continue
		}
		if !h.addr.IsLoopback() {
			if err := g.inside.addLocalRoute(h.addr); err != nil {
				return err
			}
		}
		for _, port := range h.ports() {
			doors[netip.AddrPortFrom(h.addr, port)] = Host{addr: h.addr, port: port}
		}
	}
	for at, to := range doors {
		l, err := g.inside.listen(at)
		if at.Addr() == netip.IPv6Loopback() && lacksIPv6(err) {
			continue
		} else if err != nil {
			return err
		}
		g.forward(l, to)
	}
	return nil
}

func (g *Gateway) publish() error {
	for _, port := range distinct(g.grants.Publish) {
		for _, addr := range localhostAddrs() {
			l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
			if addr.Is6() && lacksIPv6(err) {
				continue
			} else if err != nil {
				return fmt.Errorf("publish port %d: %w", port, err)
			}
			g.relay.serve(l, fromHost, func(ctx context.Context, _ stream) (stream, error) {
				ctx, cancel := context.WithTimeout(ctx, dialTimeout)
				defer cancel()
				return dialFirst(ctx, localhostAddrs(), port, g.inside.dial)
			})
		}
	}
	return nil
}

func lacksIPv6(err error) bool {
	return errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EADDRNOTAVAIL)
}
