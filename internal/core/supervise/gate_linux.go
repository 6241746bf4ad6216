//go:build amd64 || arm64

package supervise

import (
	"os"

	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/core/wire"
)

// takeKnocks takes the socket for knocks out of parcel, if the plan has one.
// Call serve when the gateway has started, or has failed to.
func (l *link) takeKnocks(parcel *wire.Parcel) (serve func()) {
	if !l.Plan.Network.Ask {
		return func() {}
	}
	socket := os.NewFile(uintptr(parcel.FDs[0]), "knocks")
	parcel.FDs = parcel.FDs[1:]
	return func() {
		if l.gateway != nil {
			go launcher.ServeKnocks(socket, l.gateway.Knock)
		}
		go func() {
			<-l.over
			socket.Close()
		}()
	}
}

func (g *Gate) join(to widener) {
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.gateway = to
	}
}
