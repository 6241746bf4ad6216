package supervise

import (
	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
)

// Grants parses and checks a plan's network grants.
func Grants(network plan.Network) (gateway.Grants, error) {
	grants := gateway.Grants{Ports: network.Ports, Publish: network.Publish, Widenable: network.Widenable}
	for _, text := range network.Hosts {
		host, err := gateway.ParseHost(text)
		if err != nil {
			return gateway.Grants{}, err
		}
		grants.Hosts = append(grants.Hosts, host)
	}
	return grants, grants.Validate()
}
