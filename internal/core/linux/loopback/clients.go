//go:build linux && (amd64 || arm64)

package loopback

// Clients returns the inodes of the datagram sockets that have a port, or of the stream that has a unix name.
func (n *Network) Clients(number int, stream string) (inodes []uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, s := range n.sockets {
		if number != 0 && s.mailbox != nil && int(s.local.ip.Port()) == number || s.atDoor != 0 && s.atDoor.address().Name == stream {
			inodes = append(inodes, uint64(id))
		}
	}
	return inodes
}
