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
	inside Inside
	router *router
	relay  *relay
	// inspector is fixed at the start, so no later grant is a way round it.
	inspector Inspector
	questions *questions // nil: nobody is asked
	// lookups holds a token for each query that waits for the host's resolver.
	lookups chan struct{}

	mu     sync.Mutex
	closed bool
	// doors holds the addresses in the run at which the gateway listens.
	doors    map[netip.AddrPort]bool
	standIns map[string]netip.Addr
	names    map[netip.Addr]string
	last     netip.Addr // the latest stand-in
	// knocked holds the names that may be asked about, and whether the run has tried to connect to each.
	knocked map[string]bool
	knocks  int
	// refusals counts the queries of each type that have been refused for a target and a listener.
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
		inside: inside, router: router, relay: newRelay(deny), inspector: router.granted().Inspector,
		refusals: map[string]*queryCounts{}, doors: map[netip.AddrPort]bool{},
		questions: newQuestions(router.grants.Asker), knocked: map[string]bool{},
		lookups:  make(chan struct{}, maxLookups),
		standIns: map[string]netip.Addr{}, names: map[netip.Addr]string{}, last: standInRange().Addr(),
	}
	g.relay.blame = inside.Blame
	for _, step := range []func() error{g.serveDNS, g.openGrants, g.publish} {
		if err := step(); err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

// Close delivers what the run has already sent, for at most a second, and then
// releases every goroutine and descriptor. Call it when the run is dead.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.relay.close()
	g.reportUnusedNames()
}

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
	hasDoor := g.doors[netip.AddrPortFrom(to.addr, to.port)]
	g.mu.Unlock()
	grants := g.router.granted()
	if d.Hint == "" { // It found a closed port, so whatever has been granted since came too late.
		grants = g.router.grants
	}
	switch {
	case hasDoor && d.Hint != "": // The gateway reports what it refuses there.
		return d, false
	case grants.allowsAddr(to.addr, to.port), isLocalhostAddr(to.addr) && slices.Contains(grants.localhostPorts(), to.port):
		return d, false
	case isStandIn:
		// To sort a name's addresses, getaddrinfo connects to port 0 and sends nothing.
		if to.port == 0 || slices.Contains(grants.portsOf(name), to.port) {
			return d, false
		}
		to = Host{name: name, port: to.port}
		d.Target = to.String()
	case grants.hasNames() && to.addr == standInRange().Addr():
		return d, false
	case to.port == 0:
		return d, !grants.namesAddr(to.addr)
	}
	if hint := to.hint(); hint != "" || d.Hint != "--allow-network" {
		d.Hint = hint
	}
	return d, true
}

func (g *Gateway) publish() error {
	for _, port := range distinct(g.router.grants.Publish) {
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
