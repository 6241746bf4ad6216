//go:build amd64 || arm64

package supervise

func (g *Gate) join(to widener) {
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.gateway = to
	}
}
