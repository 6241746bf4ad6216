package gateway

import (
	"context"
	"errors"
	"net"
	"slices"
	"syscall"

	"github.com/confine/confine/internal/core/plan"
)

// Inspector stands between the run and some of its hosts. It grants nothing:
// it gets only connections that the grants allow, and reaches only what they allow.
type Inspector interface {
	// Watched lists the hosts whose connections it takes.
	Watched() []Watched
	// Accept returns the far end for a connection that may be meant for any of hosts.
	Accept(hosts []Host, out Outlet) (*net.UnixConn, error)
}

// Watched is one port of one name or address.
type Watched struct {
	Host Host
	// AtItsAddresses also takes the connections that are made to an address of the name.
	AtItsAddresses bool
}

// Socket is a connection that can be handed to another process.
type Socket interface {
	syscall.Conn
	Close() error
}

// Outlet is an inspector's way to the host's network, and to the run's denials.
type Outlet struct {
	router *router
	relay  *relay
	client net.Addr
}

// Dial connects as the gateway does for the run.
func (o Outlet) Dial(ctx context.Context, to Host) (Socket, error) {
	conn, err := o.router.dial(ctx, to)
	o.relay.report(o.client, err)
	return conn, err
}

// Deny reports a request that the inspector has refused.
func (o Outlet) Deny(d plan.Denial) { o.relay.report(o.client, refusal{d}) }

// mayReach reports whether a connection to a destination may be one to a watched host.
func (o Outlet) mayReach(ctx context.Context, to Host, w Watched) bool {
	isLocal := func(h Host) bool { return within(h.name, "localhost") || isLocalhostAddr(h.addr) }
	switch {
	case to.port != w.Host.port:
		return false
	case to == w.Host, isLocal(to) && within(w.Host.name, "localhost"): // These names share a listener.
		return true
	case !w.AtItsAddresses, to.name != "" && !isLocal(to): // Unrelated names share addresses.
		return false
	}
	found := o.addresses(ctx, w.Host)
	if failed, ok := errors.AsType[*net.DNSError](found.err); found.err != nil && (!ok || !failed.IsNotFound) && !o.router.upstream.carries(w.Host) {
		return true // While the resolver fails, any address may be the name's.
	}
	return slices.ContainsFunc(found.addrs, func(a checkedAddr) bool {
		return a.Addr == to.addr || isLocal(to) && isLocalhostAddr(a.Addr)
	})
}

func (o Outlet) addresses(ctx context.Context, h Host) *answer {
	if h.addr.IsValid() {
		return &answer{addrs: []checkedAddr{{h.addr, true}}}
	}
	return o.router.resolve(ctx, h.name, o.router.upstream.carries(h))
}
