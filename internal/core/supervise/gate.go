package supervise

import (
	"errors"
	"sync"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
)

// Gate is a hold on the network grants of one run. The zero value is ready for
// use, and it is safe for concurrent use.
type Gate struct {
	mu      sync.Mutex
	gateway widener
}

// Asker is someone who may allow a connection that the grants do not.
type Asker = gateway.Asker

type widener interface{ Allow(gateway.Grants) error }

// Allow adds hosts and ports to the grants of a run that has started: all of them, or none.
func (g *Gate) Allow(more plan.Network) error {
	grants, err := Grants(more)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.gateway == nil {
		return errors.New("the run has no network of its own, which needs Linux and a seccomp listener or namespaces")
	}
	return g.gateway.Allow(grants)
}
