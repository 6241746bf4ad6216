package gateway

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// internalRanges are where a name may lead only if the address is granted too:
// whoever controls a name's records could otherwise aim it at this host or its
// neighbours. Documentation ranges are deliberately absent.
var internalRanges = sync.OnceValue(func() (ranges []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8",        // unspecified, which Linux takes for loopback
		"10.0.0.0/8",       // private
		"100.64.0.0/10",    // carrier-shared, and overlay networks
		"127.0.0.0/8",      // loopback
		"168.63.129.16/32", // Azure's host agent
		"169.254.0.0/16",   // link-local, and cloud metadata
		"172.16.0.0/12",    // private
		"192.0.0.0/24",     // protocol assignments
		"192.168.0.0/16",   // private
		"224.0.0.0/4",      // multicast
		"240.0.0.0/4",      // reserved, and broadcast
		"::/96",            // unspecified, loopback and IPv4-compatible
		"64:ff9b:1::/48",   // a site's own IPv4 translation
		"fc00::/7",         // unique local
		"fe80::/10",        // link-local
		"fec0::/10",        // site-local
		"ff00::/8",         // multicast
	} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
})

// internal reports whether addr is in an internal range or is one of own.
func internal(addr netip.Addr, own []netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	if inner, ok := translated(addr); ok && internal(inner, own) {
		return true
	}
	return slices.Contains(own, addr) ||
		slices.ContainsFunc(internalRanges(), func(p netip.Prefix) bool { return p.Contains(addr) })
}

// servesCredentials reports whether addr is link-local, or is one of the other
// addresses that clouds use for their hosts' metadata.
func servesCredentials(addr netip.Addr) bool {
	if inner, ok := translated(addr); ok {
		addr = inner
	}
	return addr.IsLinkLocalUnicast() ||
		slices.Contains([]string{"100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::23", "fd00:ec2::254", "fd20:ce::254"}, addr.String())
}

// translated returns the IPv4 address to which a NAT64 or 6to4 address leads.
func translated(addr netip.Addr) (netip.Addr, bool) {
	b := addr.As16()
	switch {
	case [12]byte(b[:12]) == [12]byte{0x00, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:])), true
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6])), true
	}
	return netip.Addr{}, false
}

// ownAddrs returns the addresses of this host's interfaces.
func ownAddrs() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w", err)
	}
	var own []netip.Addr
	for _, a := range assigned {
		if ipNet, ok := a.(*net.IPNet); ok {
			if addr, ok := netip.AddrFromSlice(ipNet.IP); ok {
				own = append(own, addr.Unmap())
			}
		}
	}
	return own, nil
}
