//go:build linux && (amd64 || arm64)

package loopback

// Senders returns the inodes of the datagram sockets that have a port.
func (n *Network) Senders(number int) (inodes []uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, s := range n.sockets {
		if s.mailbox != nil && int(s.local.ip.Port()) == number {
			inodes = append(inodes, uint64(id))
		}
	}
	return inodes
}
