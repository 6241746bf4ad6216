// Package gateway carries a run's granted TCP connections, and nothing else,
// between the run and the host's network.
//
// It runs in the caller's process and enforces nothing by itself: the run has
// no network, and the gateway is the only way across. It never takes an address
// from the run. Each of its listeners stands for one granted destination.
package gateway

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Host is one entry of the allow-list.
type Host struct {
	name     string     // lower case, with no final dot; empty for an address
	wildcard bool       // the names below name, and not name itself
	addr     netip.Addr // never in IPv4-mapped form
	port     uint16     // zero: the default ports
}

// ParseHost reads NAME, *.NAME or ADDRESS, each with an optional :PORT. An IPv6
// address needs brackets to take a port.
func ParseHost(s string) (Host, error) {
	h, err := parseHost(s)
	if err != nil {
		return Host{}, fmt.Errorf("allow host %q: %w", s, err)
	}
	return h, nil
}

func parseHost(s string) (Host, error) {
	if strings.ContainsAny(s, "/@") {
		return Host{}, errors.New("give NAME, *.NAME or ADDRESS with an optional :PORT, not a URL or a range")
	}
	text, port, err := splitPort(s)
	if err != nil {
		return Host{}, err
	}
	if strings.ContainsAny(text, "[]:") {
		if len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']' {
			text = text[1 : len(text)-1]
		}
		addr, err := netip.ParseAddr(text)
		if err != nil || addr.Is4() {
			return Host{}, errors.New("not an IPv6 address")
		}
		return addressHost(addr, port)
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return addressHost(addr, port)
	}
	text, wildcard := strings.CutPrefix(text, "*.")
	name, err := parseName(text)
	return Host{name: name, wildcard: wildcard, port: port}, err
}

func splitPort(s string) (host string, port uint16, err error) {
	colon := strings.LastIndexByte(s, ':')
	if colon < 0 || strings.Contains(s[:colon], ":") && s[colon-1] != ']' {
		return s, 0, nil
	}
	n, err := strconv.ParseUint(s[colon+1:], 10, 16)
	if err != nil || s[colon+1] == '0' {
		return "", 0, errors.New("the port must be a number from 1 to 65535")
	}
	return s[:colon], uint16(n), nil
}

func addressHost(addr netip.Addr, port uint16) (Host, error) {
	if addr.Zone() != "" {
		return Host{}, errors.New("an address cannot have a zone")
	}
	addr = addr.Unmap()
	if !connectable(addr) {
		return Host{}, errors.New("not the address of one host")
	}
	return Host{addr: addr, port: port}, nil
}

// connectable reports whether addr, by itself, names one host.
func connectable(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() || addr.IsLoopback() || addr.Is4() && addr.IsLinkLocalUnicast()
}

// parseName returns the one spelling of a name that is matched, resolved and
// reported, so that no two parsers can read it differently.
func parseName(s string) (string, error) {
	s = strings.TrimSuffix(s, ".")
	if s == "" || len(s) > 253 {
		return "", errors.New("a name has 1 to 253 characters")
	}
	for _, c := range s {
		switch {
		case c == '*':
			return "", errors.New("a wildcard is only valid as in *.example.org")
		case c > 0x7f:
			return "", errors.New("write an international name in its xn-- form")
		case c != '.' && c != '-' && c != '_' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z'):
			return "", fmt.Errorf("a name cannot contain %q", c)
		}
	}
	s = strings.ToLower(s)
	var last string
	for last = range strings.SplitSeq(s, ".") {
		if last == "" || len(last) > 63 || last[0] == '-' || last[len(last)-1] == '-' {
			return "", errors.New("each part of a name has 1 to 63 characters, and no hyphen at either end")
		}
	}
	// C resolvers read 127.1, 0177.0.0.1 and 0x7f000001 as addresses.
	hex, isHex := strings.CutPrefix(last, "0x")
	if strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return "", errors.New("write an IPv4 address as four decimal numbers from 0 to 255")
	}
	return s, nil
}

// String returns the canonical form, which ParseHost reads back unchanged.
func (h Host) String() string {
	text := h.name
	switch {
	case h.wildcard:
		text = "*." + text
	case h.addr.Is6() && h.port != 0:
		text = "[" + h.addr.String() + "]"
	case h.addr.IsValid():
		text = h.addr.String()
	}
	if h.port != 0 {
		text += ":" + strconv.Itoa(int(h.port))
	}
	return text
}

func (h Host) ports() []uint16 {
	if h.port == 0 {
		return []uint16{80, 443}
	}
	return []uint16{h.port}
}

func (h Host) matches(name string) bool {
	if h.wildcard {
		return strings.HasSuffix(name, "."+h.name)
	}
	return h.name != "" && name == h.name
}

// hint returns the flag that grants h. An address at which a cloud host may
// hand out credentials gets none.
func (h Host) hint() string {
	switch {
	case h.addr.IsValid() && (!connectable(h.addr) || servesCredentials(h.addr)):
		return ""
	case h.port != 0 && isLocalhostAddr(h.addr):
		return "--allow-port " + strconv.Itoa(int(h.port))
	case h.port != 0 && h.addr.Is6():
		return "--allow-host '" + h.String() + "'"
	}
	return "--allow-host " + h.String()
}

// within reports whether name is domain or lies below it.
func within(name, domain string) bool {
	return name == domain || strings.HasSuffix(name, "."+domain)
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func localhostAddrs() []netip.Addr { return []netip.Addr{loopback4(), netip.IPv6Loopback()} }

func isLocalhostAddr(addr netip.Addr) bool {
	return addr == loopback4() || addr == netip.IPv6Loopback()
}
