package engine

import (
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/supervise"
)

// Allow adds hosts and ports of the host's loopback to the grants of cmd, which has
// started with gate in its Options. It adds all of them, or none.
func Allow(cmd *Command, gate *supervise.Gate, hosts []string, ports []int) *plan.Failure {
	more := Command{AllowHosts: hosts, AllowPorts: ports, Publish: cmd.Publish}
	more.AllowNetwork = cmd.AllowNetwork
	network, failure := more.network()
	if failure != nil || cmd.AllowNetwork {
		return failure
	}
	if err := gate.Allow(network); err != nil {
		return plan.Fail(plan.Unavailable, "add a grant: %v", err)
	}
	return nil
}
