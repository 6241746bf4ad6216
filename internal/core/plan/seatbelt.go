package plan

// Seatbelt is what a macOS profile needs beyond a plan's View and Network.
type Seatbelt struct {
	// Readable is all that can be read besides what is writable. It holds "/"
	// where reads are not limited.
	Readable []string
	// HostNetwork opens the host's network, but not its unix sockets.
	HostNetwork bool
	// Terminal is the path of the run's pseudo-terminal, if it has one.
	Terminal string
}
