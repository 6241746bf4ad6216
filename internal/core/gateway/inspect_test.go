package gateway

import (
	"context"
	"net"
	"net/netip"
	"testing"
)

func TestWhichConnectionsAnInspectorTakes(t *testing.T) {
	host := func(text string) Host {
		h, err := ParseHost(text)
		if err != nil {
			t.Fatal(err)
		}
		return h
	}
	out := Outlet{router: &router{
		answers: map[string]*answer{}, own: func() ([]netip.Addr, error) { return nil, nil },
		lookup: func(_ context.Context, _, name string) ([]netip.Addr, error) {
			if addr, ok := map[string]string{"a.test": "127.0.0.5", "b.test": "127.0.0.5", "local.test": "::1"}[name]; ok {
				return []netip.Addr{netip.MustParseAddr(addr)}, nil
			}
			return nil, &net.DNSError{IsNotFound: name == "none.test"}
		},
	}}
	for _, c := range []struct {
		to, watched   string
		atIts, wanted bool
	}{
		{"a.test:443", "a.test:443", false, true},
		{"a.test:22", "a.test:443", true, false},
		{"b.test:443", "a.test:443", true, false},
		{"127.0.0.5:443", "a.test:443", false, false},
		{"127.0.0.5:443", "a.test:443", true, true},
		{"127.0.0.6:443", "a.test:443", true, false},
		{"127.0.0.1:443", "x.localhost:443", false, true},
		{"localhost:443", "127.0.0.1:443", true, true},
		{"127.0.0.1:443", "local.test:443", true, true},
		{"127.0.0.6:443", "none.test:443", true, false},
		{"127.0.0.6:443", "failing.test:443", true, true},
	} {
		if got := out.mayReach(t.Context(), host(c.to), Watched{host(c.watched), c.atIts}); got != c.wanted {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
