package gateway

import (
	"net/netip"
	"strings"
	"testing"
)

func grant(t testing.TB, texts ...string) Grants {
	t.Helper()
	var g Grants
	for _, text := range texts {
		g.Hosts = append(g.Hosts, host(t, text))
	}
	return g
}

func host(t testing.TB, text string) Host {
	t.Helper()
	h, err := ParseHost(text)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

var validHosts = map[string]string{
	"example.org":             "example.org",
	"EXAMPLE.org.":            "example.org",
	"example.org.:8443":       "example.org:8443",
	"*.Example.org:1":         "*.example.org:1",
	"_acme.xn--bcher-kva.org": "_acme.xn--bcher-kva.org",
	"1.example":               "1.example",
	"registry":                "registry",
	"192.0.2.1:65535":         "192.0.2.1:65535",
	"::1":                     "::1",
	"[2001:DB8::1]":           "2001:db8::1",
	"[2001:db8::1]:22":        "[2001:db8::1]:22",
	"2001:db8::1:22":          "2001:db8::1:22",
	"[::ffff:192.0.2.1]:80":   "192.0.2.1:80",
}

var invalidHosts = []string{
	"", ".", "*", "*.", "*.*.example.org", "*example.org", "a.*.org", ".example.org", "a..org", "a.org..",
	"-a.org", "a-.org", " a.org", "a.org\n", "a.org\x00.b.org", "a.org,b.org", "a%2eorg", "a\\b.org", "bücher.org", "\u212a.org",
	"https://example.org", "example.org/", "user@example.org", "192.0.2.0/24",
	"a.org:", "a.org:0", "a.org:080", "a.org:65536", "a.org:+80", "a.org:http", "a.org:80:80", ":80",
	"127.1", "2130706433", "0x7f000001", "0177.0.0.1", "127.0.0.0x1", "192.0.2.256", "192.0.2.1.", "*.192.0.2.1",
	"[192.0.2.1]", "[a.org]:80", "[::1", "::1]", "[]", "[::1]80", "fe80::1", "[2001:db8::1%lo]:80",
	"0.0.0.0", "::", "::ffff:0.0.0.0", "224.0.0.1", "255.255.255.255",
	strings.Repeat("a", 64) + ".org", strings.Repeat("a.", 126) + "org",
}

func TestParseHost(t *testing.T) {
	for text, want := range validHosts {
		if h, err := ParseHost(text); err != nil || h.String() != want {
			t.Errorf("ParseHost(%q) = %q, %v; want %q", text, h, err, want)
		}
	}
	for _, text := range invalidHosts {
		if h, err := ParseHost(text); err == nil {
			t.Errorf("ParseHost(%q) = %q, want an error", text, h)
		}
	}
}

func FuzzParseHost(f *testing.F) {
	for text := range validHosts {
		f.Add(text)
	}
	for _, text := range invalidHosts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h, err := ParseHost(text)
		if err != nil {
			return
		}
		if again, err := ParseHost(h.String()); err != nil || again != h {
			t.Fatalf("%q became %q, which reads back as %q, %v", text, h, again, err)
		}
		if strings.Trim(h.name, "abcdefghijklmnopqrstuvwxyz0123456789._-") != "" || (h.name == "") != h.addr.IsValid() {
			t.Fatalf("%q became %#v", text, h)
		}
		if _, err := netip.ParseAddr(h.name); err == nil {
			t.Fatalf("the address %q became a name", text)
		}
	})
}

func TestWhatANameGrantCovers(t *testing.T) {
	g := grant(t, "exact.test", "*.wild.test:8443", "a.wild.test:22", "192.0.2.1")
	for name, want := range map[string]int{
		"exact.test": 2, "sub.exact.test": 0, "inexact.test": 0, "exact.test.other.test": 0, "": 0,
		"wild.test": 0, "b.wild.test": 1, "c.b.wild.test": 1, "a.wild.test": 2, "notwild.test": 0,
	} {
		if got := g.portsOf(name); len(got) != want {
			t.Errorf("%q has the ports %v, want %d of them", name, got, want)
		}
	}
}

func TestAPortLeadsOneWay(t *testing.T) {
	for _, c := range []struct {
		grants Grants
		valid  bool
	}{
		{Grants{Ports: []uint16{1}, Publish: []uint16{2}, Hosts: grant(t, "a.test:2").Hosts}, true},
		{Grants{Ports: []uint16{2}, Publish: []uint16{2}}, false},
		{Grants{Hosts: grant(t, "[::1]:2").Hosts, Publish: []uint16{2}}, false},
		{Grants{Hosts: grant(t, "localhost:2").Hosts, Publish: []uint16{2}}, false},
		{Grants{Publish: []uint16{0}}, false},
	} {
		if err := c.grants.Validate(); (err == nil) != c.valid {
			t.Errorf("%v: got %v", c.grants, err)
		}
	}
}

func TestNoHintLeadsToCloudCredentials(t *testing.T) {
	for text, hinted := range map[string]bool{
		"169.254.169.254": false, "100.100.100.200": false, "168.63.129.16": false, "fd00:ec2::254": false, "64:ff9b::a9fe:a9fe": false,
		"100.100.100.201": true, "10.0.4.2": true, "fd00::7": true, "64:ff9b::c000:207": true,
	} {
		h, err := ParseHost(text)
		if err != nil || (h.hint() != "") != hinted {
			t.Errorf("%s: hint %q, %v", text, h.hint(), err)
		}
	}
}
