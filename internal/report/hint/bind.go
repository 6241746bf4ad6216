package hint

import (
	"net/netip"
	"slices"
)

// The reasons that no flag is offered for a bind.
const (
	LowPort     Why = "no run can take a port below 1024, so choose a higher one"
	HostAddress Why = "that address is the host's, so listen on 127.0.0.1 and add --publish"
	NoLoopback  Why = "this host cannot give a run a loopback, so a server needs the whole network"
	NoSockets   Why = "this host cannot tell a run's unix sockets from its own"
)

// IsBind reports whether a connect denial is of a bind, which has no op of its own.
// Only a bind has one of these reasons, or names every address at once.
func IsBind(target, hint string, why Why) bool {
	address, _ := netip.ParseAddr(hostOf(target)) // A name gives the zero address.
	return slices.Contains([]Why{LowPort, HostAddress, NoLoopback, NoSockets}, why) || hint == "--allow-network" && address.IsUnspecified()
}
