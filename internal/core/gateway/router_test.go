package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// These tests stop at the decision, so none of their addresses is ever dialled.

func addrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

// routerTo returns a router for which every name resolves to the given addresses.
func routerTo(g Grants, texts ...string) *router {
	return &router{
		grants: g, answers: map[string]*answer{},
		lookup: func(context.Context, string, string) ([]netip.Addr, error) { return addrs(texts...), nil },
		own:    func() ([]netip.Addr, error) { return addrs("192.0.2.1", "2001:db8:1::1"), nil },
	}
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

func TestANameCannotLeadInward(t *testing.T) {
	to := host(t, "a.test:443")
	for _, text := range strings.Fields(`127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1
		100.64.0.0 100.127.255.255 169.254.0.1 224.0.0.1 255.255.255.255 192.0.2.1 2001:db8:1::1
		:: ::1 fe80::1 fe80::1%lo fc00::1 fdff::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::ffff:192.0.2.1
		::127.0.0.1 64:ff9b::10.0.0.1 64:ff9b::192.0.2.1 2002:7f00:1::`) {
		if way, err := routerTo(grant(t, "a.test"), text).route(t.Context(), to); !isRefusal(err) {
			t.Errorf("%s: got %v, %v; want a refusal", text, way, err)
		}
	}
	for _, text := range strings.Fields(`192.0.2.2 198.51.100.1 203.0.113.1 2001:db8::1 ::ffff:203.0.113.1 64:ff9b::203.0.113.1
		172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0`) {
		if _, err := routerTo(grant(t, "a.test"), text).route(t.Context(), to); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAnInternalAddressNeedsItsOwnGrant(t *testing.T) {
	for also, allowed := range map[string]bool{"127.0.0.2:81": true, "127.0.0.2:82": false, "127.0.0.2": false, "127.0.0.3:81": false} {
		_, err := routerTo(grant(t, "a.test:81", also), "::ffff:127.0.0.2").route(t.Context(), host(t, "a.test:81"))
		if refused, _ := errors.AsType[refusal](err); allowed != (err == nil) || !allowed && refused.Hint != "--allow-host 127.0.0.2:81" {
			t.Errorf("with %s: got %v, hint %q", also, err, refused.Hint)
		}
	}
}

func TestOnlyCheckedAddressesAreOffered(t *testing.T) {
	r := routerTo(grant(t, "a.test"), "127.0.0.1", "203.0.113.1", "::1")
	if way, err := r.route(t.Context(), host(t, "a.test:80")); err != nil || !slices.Equal(way.addrs, addrs("203.0.113.1")) {
		t.Errorf("got %v, %v", way, err)
	}
	r.upstream = &upstream{}
	if _, err := r.route(t.Context(), host(t, "a.test:80")); !isRefusal(err) {
		t.Errorf("a proxy may choose the loopback address: %v", err)
	}
}

func TestUnknownOwnAddressesCloseTheWay(t *testing.T) {
	for _, up := range []*upstream{nil, {}} {
		r := routerTo(grant(t, "a.test"), "203.0.113.1")
		r.upstream, r.own = up, func() ([]netip.Addr, error) { return nil, errors.New("no netlink") }
		if way, err := r.route(t.Context(), host(t, "a.test:80")); err == nil {
			t.Errorf("got %v", way)
		}
	}
}

func TestANameIsResolvedOnceAndEveryAnswerIsChecked(t *testing.T) {
	var lookups atomic.Int32
	r := routerTo(grant(t, "a.test"))
	r.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		if lookups.Add(1) == 1 {
			return addrs("203.0.113.1"), nil
		}
		return addrs("127.0.0.1"), nil
	}
	to := host(t, "a.test:80")
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if way, err := r.route(t.Context(), to); err != nil || !slices.Equal(way.addrs, addrs("203.0.113.1")) {
				t.Errorf("got %v, %v", way, err)
			}
		})
	}
	wg.Wait()
	for _, other := range []string{"b.test:80", "a.test:81", "203.0.113.1:80"} {
		if _, err := r.route(t.Context(), host(t, other)); !isRefusal(err) {
			t.Errorf("%s: %v", other, err)
		}
	}
	if n := lookups.Load(); n != 1 {
		t.Errorf("%d lookups", n)
	}
	r.answers["a.test"].expires = time.Time{}
	if _, err := r.route(t.Context(), to); !isRefusal(err) {
		t.Errorf("the second answer was not checked: %v", err)
	}
}

func TestAnswersAreBounded(t *testing.T) {
	r := routerTo(grant(t, "*.test"), "203.0.113.1")
	for i := range 2 * maxNames {
		r.resolve(t.Context(), fmt.Sprintf("n%d.test", i), false)
	}
	if len(r.answers) > maxNames+1 {
		t.Errorf("%d answers are kept", len(r.answers))
	}
}

func TestASilentAddressDoesNotHoldUpTheNext(t *testing.T) {
	want := new(net.TCPConn)
	got, err := dialFirst(t.Context(), addrs("2001:db8::1", "203.0.113.1", "203.0.113.2"), 80,
		func(ctx context.Context, to netip.AddrPort) (stream, error) {
			switch to.String() {
			case "203.0.113.1:80":
				return nil, errors.New("refused")
			case "203.0.113.2:80":
				return want, nil
			}
			<-ctx.Done()
			return nil, ctx.Err()
		})
	if got != want || err != nil {
		t.Errorf("got %p, %v", got, err)
	}
}

func TestProxySettings(t *testing.T) {
	from := func(env map[string]string) (*upstream, error) {
		return upstreamFrom(func(key string) string { return env[key] })
	}
	for text, want := range map[string]string{
		"proxy.test:3128": "proxy.test:3128", " http://u:p@proxy.test/ ": "proxy.test:80", "socks5h://[::1]": "[::1]:1080",
	} {
		if up, err := from(map[string]string{"https_proxy": text}); err != nil || up.addr != want {
			t.Errorf("%q: got %v, %v", text, up, err)
		}
	}
	for _, text := range []string{"https://u:secret@proxy.test", "http://u:secret@", "http://u:secret@proxy.test:x"} {
		if _, err := from(map[string]string{"HTTPS_PROXY": text}); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	up, err := from(map[string]string{"HTTPS_PROXY": "proxy.test", "NO_PROXY": "A.test, .b.test,*.c.test d.test:81,,203.0.113.0/25,2001:db8::1,<local>"})
	if err != nil {
		t.Fatal(err)
	}
	for to, want := range map[string]bool{
		"a.test:1": false, "x.a.test:1": false, "xa.test:1": true, "b.test:1": false, "x.c.test:1": false, "d.test:81": false, "d.test:82": true,
		"203.0.113.1:1": false, "203.0.113.200:1": true, "[2001:db8::1]:1": false, "127.0.0.2:1": false, "localhost:1": false,
	} {
		if got := up.carries(host(t, to)); got != want {
			t.Errorf("carries(%s) = %v", to, got)
		}
	}
}
