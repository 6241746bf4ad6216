package backend

import (
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// Userspace plans a run under a macOS Seatbelt profile.
func Userspace(req *resolve.Request, host Host) (*plan.Plan, *plan.Failure) {
	if host.Root {
		return nil, plan.Fail(plan.Unavailable, "confine root on the userspace backend: macOS cannot take its privileges away").
			WithHint("run as an ordinary user")
	}
	if failure := beyondSeatbelt(req); failure != nil {
		return nil, failure
	}
	if req.Misspelled != nil {
		return nil, req.Misspelled
	}
	if len(req.Outside) == 0 {
		return nil, noCanary()
	}
	p := basePlan(req)
	p.Canary = canaryIn(req.Outside[0], host)
	p.Seatbelt = plan.Seatbelt{Readable: []string{"/"}, HostNetwork: req.AllowNetwork, Terminal: req.Terminal}
	if req.SystemReads {
		p.Seatbelt.Readable = names(req.Readable)
	}
	for _, gap := range []struct {
		feature plan.Feature
		applies bool
	}{
		{plan.TreeKill, true},
		{plan.DenialReports, true},
		{plan.UnixSockets, true}, // A path does not tell the run's own sockets from the host's, so both are closed.
		{plan.MaxProcs, req.Limits.Procs != 0},
		{plan.MaxCPU, req.Limits.CPU != 0},
		{plan.MaxMemory, req.Limits.Memory != 0},
		{plan.MaxAddressSpace, req.Limits.AddressSpace != 0},
	} {
		if gap.applies {
			declare(p, gap.feature)
		}
	}
	return p, nil
}

// beyondSeatbelt names the first part of req that a profile cannot enforce.
func beyondSeatbelt(req *resolve.Request) *plan.Failure {
	const mounts = "the run has no mounts of its own"
	refuse := func(flag, why string) *plan.Failure {
		return plan.Fail(plan.Unavailable, "enforce %s on the userspace backend: %s", flag, why)
	}
	switch {
	case len(req.Network.Publish) > 0:
		return refuse("--publish", "a profile cannot keep a listener to loopback").WithHint("--allow-network lets the command listen")
	case req.Network.Ask:
		return refuse("--ask", "a profile cannot hold a connection while you are asked").WithHint("name the hosts with --allow-host")
	case len(req.Passed) > 0:
		return refuse("--pass-fd", "it hands over only the standard streams")
	case req.PrivateTmp:
		return refuse("--private-tmp", mounts).WithHint("--scratch gives the run a TMPDIR of its own")
	case req.Layer != plan.Layer{}:
		return refuse("--overlay", mounts)
	case len(req.GrantedDevices) > 0:
		return refuse("--allow-device", "it cannot tell the host's terminals and disks from other devices")
	}
	return nil
}
