package gateway

import (
	"net"

	"github.com/confine/confine/internal/core/plan"
)

// Blame finds who is to hear of a client's refusal. It is called before the
// client is answered. The same listeners always have the same name.
type Blame func(client net.Addr) (name string, deny func(plan.Denial))

func (r *relay) listenerFor(client net.Addr) (string, func(plan.Denial)) {
	if r.blame == nil {
		return "", r.deny
	}
	return r.blame(client)
}
