package gateway

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confine/confine/internal/core/plan"
)

const (
	// maxNames bounds the names that wildcards can make a run remember.
	maxNames = 1024
	// answerLife is how long one answer of the host's resolver is used.
	answerLife    = time.Minute
	lookupTimeout = 15 * time.Second
	// proxiedLookupTimeout is short because a host behind a proxy often has no
	// resolver that answers, and the proxy needs none.
	proxiedLookupTimeout = 2 * time.Second
	dialTimeout          = 30 * time.Second
	// dialStagger is the head start of each address over the next.
	dialStagger = 250 * time.Millisecond
)

// refusal is an error that the policy caused.
type refusal struct{ plan.Denial }

func (r refusal) Error() string { return "not allowed: " + r.Target }

func refuse(target, hint string) refusal {
	return refusal{plan.Denial{Op: plan.OpConnect, Target: target, Count: 1, Hint: hint}}
}

func overLimit(name string) refusal {
	return refusal{plan.Denial{Op: plan.OpLimit, Target: name, Count: 1}}
}

// router decides where a destination leads, and connects to it from the host.
type router struct {
	// grants are those of the start, and widened, if set, all that hold now.
	grants   Grants
	widened  atomic.Pointer[Grants]
	upstream *upstream // nil: no proxy
	// badProxy is why no host can be granted.
	badProxy error
	lookup   func(ctx context.Context, network, name string) ([]netip.Addr, error)
	own      func() ([]netip.Addr, error)

	mu      sync.Mutex
	answers map[string]*answer
}

// answer is one resolution of a name. Its other fields are set when done closes.
type answer struct {
	done    chan struct{}
	addrs   []checkedAddr
	err     error
	expires time.Time
}

type checkedAddr struct {
	netip.Addr
	internal bool
}

// route is a way to a destination that the policy allows.
type route struct {
	proxied bool
	addrs   []netip.Addr
}

func newRouter(grants Grants) (*router, error) {
	r := &router{grants: grants, lookup: net.DefaultResolver.LookupNetIP, own: ownAddrs, answers: map[string]*answer{}}
	r.upstream, r.badProxy = upstreamFrom(os.Getenv)
	if len(grants.Hosts) == 0 && grants.Asker == nil {
		return r, nil
	}
	return r, r.badProxy
}

// granted returns the grants that hold now.
func (r *router) granted() Grants { return *cmp.Or(r.widened.Load(), &r.grants) }

// dial connects to one name or address, on one port, if the policy allows it.
func (r *router) dial(ctx context.Context, to Host) (stream, error) {
	return r.dialUnder(ctx, r.granted(), to)
}

func (r *router) dialUnder(ctx context.Context, grants Grants, to Host) (stream, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	way, err := r.routeUnder(ctx, grants, to)
	switch {
	case err != nil:
		return nil, err
	case way.proxied:
		return r.upstream.dial(ctx, to)
	}
	return dialFirst(ctx, way.addrs, to.port, dialHost)
}

func (r *router) route(ctx context.Context, to Host) (route, error) {
	return r.routeUnder(ctx, r.granted(), to)
}

func (r *router) routeUnder(ctx context.Context, grants Grants, to Host) (route, error) {
	proxied := r.upstream.carries(to)
	switch {
	case isLocalhostAddr(to.addr) && slices.Contains(grants.Ports, to.port):
		return route{addrs: localhostAddrs()}, nil
	case grants.allowsAddr(to.addr, to.port):
		return route{proxied: proxied, addrs: []netip.Addr{to.addr}}, nil
	case !slices.Contains(grants.portsOf(to.name), to.port):
		return route{}, refuse(to.String(), to.hint())
	}

	found := r.resolve(ctx, to.name, proxied)
	if found.err != nil {
		if _, unresolved := errors.AsType[*net.DNSError](found.err); proxied && unresolved {
			return route{proxied: true}, nil
		}
		return route{}, found.err
	}
	var usable, refused []netip.Addr
	for _, a := range found.addrs {
		if !a.internal || grants.allowsAddr(a.Addr, to.port) {
			usable = append(usable, a.Addr)
		} else {
			refused = append(refused, a.Addr)
		}
	}
	// A proxy picks an address for itself, so every one has to pass.
	if len(usable) == 0 || proxied && len(refused) > 0 {
		return route{}, refuse(to.String(), Host{addr: refused[0], port: to.port}.hint())
	}
	return route{proxied: proxied, addrs: usable}, nil
}

// resolve returns a name's checked addresses, or an error. Callers that arrive
// together, or within answerLife, share one answer.
func (r *router) resolve(ctx context.Context, name string, proxied bool) *answer {
	r.mu.Lock()
	a, known := r.answers[name]
	if known && !a.expired() {
		r.mu.Unlock()
		select {
		case <-a.done:
			return a
		case <-ctx.Done():
			return &answer{err: ctx.Err()}
		}
	}
	if !known && len(r.answers) >= maxNames+len(r.granted().Hosts) {
		r.forgetOne()
	}
	a = &answer{done: make(chan struct{})}
	r.answers[name] = a
	r.mu.Unlock()

	timeout := lookupTimeout
	if proxied {
		timeout = proxiedLookupTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a.addrs, a.err = r.lookupAndCheck(ctx, name)
	if a.err == nil || proxied {
		a.expires = time.Now().Add(answerLife)
	}
	close(a.done)
	return a
}

func (r *router) forgetOne() {
	for name := range r.answers {
		delete(r.answers, name)
		return
	}
}

func (a *answer) expired() bool {
	select {
	case <-a.done:
		return time.Now().After(a.expires)
	default:
		return false
	}
}

func (r *router) lookupAndCheck(ctx context.Context, name string) ([]checkedAddr, error) {
	addrs, err := r.lookup(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	if len(addrs) == 0 {
		return nil, &net.DNSError{Err: "no address", Name: name, IsNotFound: true}
	}
	own, err := r.own()
	if err != nil {
		return nil, err
	}
	checked := make([]checkedAddr, len(addrs))
	for i, addr := range addrs {
		checked[i] = checkedAddr{addr.Unmap(), internal(addr, own)}
	}
	return checked, nil
}

func dialHost(ctx context.Context, to netip.AddrPort) (stream, error) {
	var d net.Dialer
	conn, err := d.DialTCP(ctx, "tcp", netip.AddrPort{}, to)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// dialFirst returns the first connection made to any of addrs. Attempts
// overlap, so that an address that never answers costs only dialStagger.
func dialFirst(ctx context.Context, addrs []netip.Addr, port uint16,
	dial func(context.Context, netip.AddrPort) (stream, error),
) (stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn stream
		err  error
	}
	attempts := make(chan attempt)
	var won stream
	var failure error
	for running := 0; running > 0 || len(addrs) > 0; {
		var next <-chan time.Time
		if len(addrs) > 0 {
			to := netip.AddrPortFrom(addrs[0], port)
			addrs, next = addrs[1:], time.After(dialStagger)
			running++
			go func() {
				conn, err := dial(ctx, to)
				attempts <- attempt{conn, err}
			}()
		}
		select {
		case <-next:
		case a := <-attempts:
			running--
			switch {
			case a.err != nil:
				failure = a.err
			case won != nil:
				a.conn.Close()
			default:
				won, addrs = a.conn, nil
				cancel()
			}
		}
	}
	if won == nil {
		return nil, failure
	}
	return won, nil
}
