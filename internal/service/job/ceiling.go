package job

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/tree"
)

// checkCeiling refuses a policy under which jobs could not be kept from the
// server, its secrets or each other.
func checkCeiling(policy confine.Policy, private []string) error {
	switch {
	case policy.AllowNetwork:
		return errors.New("--allow-network would let jobs reach the server and NATS: name what they need with --allow-host")
	case len(policy.Publish) > 0:
		return errors.New("--publish cannot serve jobs that run side by side: they would compete for the port")
	}
	for _, path := range private {
		for _, grant := range policy.Write {
			if tree.Overlaps([]string{grant}, path) {
				return fmt.Errorf("--write %s overlaps %q, which jobs must not touch: grant a folder apart from it", grant, path)
			}
		}
	}
	return nil
}

// GrantsPorts reports whether jobs may connect to any TCP port.
func (r *Runner) GrantsPorts() bool {
	return len(r.ceiling.Policy.AllowPorts)+len(hostGrants(r.ceiling.Policy)) > 0
}

// hostGrant is a HOST[:PORT], and the flag that allows it.
type hostGrant struct{ host, flag string }

func hostGrants(policy confine.Policy) (grants []hostGrant) {
	for _, host := range policy.AllowHosts {
		grants = append(grants, hostGrant{host, "--allow-host " + host})
	}
	for _, text := range policy.Secrets {
		_, host, _ := strings.Cut(text, "@")
		grants = append(grants, hostGrant{host, "--secret for " + host})
	}
	for _, rule := range policy.AllowHTTP {
		start, _, _ := strings.Cut(rule, "/")
		if words := strings.Fields(start); len(words) == 2 { // Any other rule refuses every job.
			grants = append(grants, hostGrant{words[1], "--allow-http for " + words[1]})
		}
	}
	return grants
}

// CheckPorts refuses a ceiling that grants any of the service's ports. The
// host is not compared: a machine has many names, and they change.
func (r *Runner) CheckPorts(service []int) error {
	const refusal = "%s could let jobs reach the server or NATS on port %d: drop the grant, or move the service to another port"
	for _, port := range service {
		if slices.Contains(r.ceiling.Policy.AllowPorts, port) {
			return fmt.Errorf(refusal, "--allow-port "+strconv.Itoa(port), port)
		}
		for _, grant := range hostGrants(r.ceiling.Policy) {
			if covers(grant.host, port) {
				return fmt.Errorf(refusal, grant.flag, port)
			}
		}
	}
	return nil
}

func covers(host string, port int) bool {
	_, text, err := net.SplitHostPort(host)
	if err != nil {
		return port == 80 || port == 443
	}
	granted, err := strconv.Atoi(text)
	return err != nil || granted == port
}
