package gateway

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// With an Asker, a name that is not granted gets a stand-in, and is not looked up.
// The helper knocks just before the run connects, and a door is opened there. Each
// connection that the door accepts then waits for an answer.

// maxKnocks bounds the doors that are opened for questions.
const maxKnocks = 256

// offerName returns a stand-in for a name that a question has allowed, or may yet.
func (g *Gateway) offerName(name string) (netip.Addr, bool) {
	g.mu.Lock()
	used := g.knocked[name] // A yes for it outlasts the bound on questions.
	g.mu.Unlock()
	if !used && !g.questions.covers(Host{name: name}) {
		return netip.Addr{}, false
	}
	addr, err := g.standIn(name)
	if err != nil {
		return addr, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, known := g.knocked[name]; !known {
		g.knocked[name] = false
	}
	return addr, true
}

// reportUnusedNames reports the lookups that led to no question, and so were never really answered.
func (g *Gateway) reportUnusedNames() {
	for _, name := range slices.Sorted(maps.Keys(g.knocked)) {
		if !g.knocked[name] && len(g.router.granted().portsOf(name)) == 0 {
			g.relay.deny(refuse(name, Host{name: name}.hint()).Denial)
		}
	}
	g.knocked = nil
}

// Knock opens a door at an address to which the run is about to connect, if a
// question may allow that. Without one, the connection fails and is reported as usual.
func (g *Gateway) Knock(at netip.AddrPort) {
	at = netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || g.questions == nil || g.doors[at] || at.Port() == 0 {
		return
	}
	to := Host{addr: at.Addr(), port: at.Port()}
	if name, isStandIn := g.names[to.addr]; isStandIn {
		to = Host{name: name, port: to.port}
		g.knocked[name] = true
	} else if !g.isPublic(to.addr) {
		return
	}
	if g.knocks == maxKnocks || !g.questions.covers(to) {
		return
	}
	if serve, err := g.open(doorMap{at: to}); err == nil {
		g.knocks++
		serve()
	}
}

// isPublic reports whether an allowed name could lead to addr.
func (g *Gateway) isPublic(addr netip.Addr) bool {
	own, err := g.router.own()
	return err == nil && addr.Zone() == "" && connectable(addr) && !internal(addr, own) && !standInRange().Contains(addr)
}

// errReported ends a connection whose denial has been passed on.
var errReported = errors.New("refused")

func (g *Gateway) forward(l listener, to Host) {
	g.relay.serve(l, fromRun, func(ctx context.Context, near stream) (stream, error) {
		out := Outlet{g.router, g.relay, near.RemoteAddr()}
		if grants := g.router.granted(); g.questions == nil || grants.allows(to) || within(to.name, "localhost") {
			return out.connect(ctx, grants, to, g.inspector)
		}
		if _, open := g.questions.status(to); !open {
			return g.connectIfAllowed(ctx, out, to)
		}
		_, deny := g.relay.listenerFor(out.client) // Now, as the client may be gone by the time of the answer.
		far, err := g.connectIfAllowed(ctx, out, to)
		if refused, ok := errors.AsType[refusal](err); ok {
			deny(refused.Denial)
			return nil, errReported
		}
		return far, err
	})
}

// connectIfAllowed makes one connection that needs an answer. After a no, not even an inspector gets it.
func (g *Gateway) connectIfAllowed(ctx context.Context, out Outlet, to Host) (stream, error) {
	answer := g.questions.decide(g.relay.ending, to)
	grants := g.router.granted() // They may have grown meanwhile.
	if answer == plan.AnswerNo && !grants.allows(to) {
		return nil, refuse(to.String(), to.hint())
	}
	return out.connect(ctx, grants.with(Grants{Hosts: []Host{to}}), to, g.inspector)
}
