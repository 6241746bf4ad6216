package backend

import (
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// Userspace plans a run under a macOS Seatbelt profile. Besides the request it
// reads only how the disk spells the request's paths.
func Userspace(req *Request, host Host) (*plan.Plan, *plan.Failure) {
	if host.Root {
		return nil, plan.Fail(plan.Unavailable, "confine root on the userspace backend: macOS cannot take its privileges away").
			WithHint("run as an ordinary user")
	}
	if failure := beyondSeatbelt(req); failure != nil {
		return nil, failure
	}
	if failure := checkSpelling(req, spelling); failure != nil {
		return nil, failure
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
func beyondSeatbelt(req *Request) *plan.Failure {
	const mounts = "the run has no mounts of its own"
	refuse := func(flag, why string) *plan.Failure {
		return plan.Fail(plan.Unavailable, "enforce %s on the userspace backend: %s", flag, why)
	}
	switch {
	case len(req.Network.Publish) > 0:
		return refuse("--publish", "a profile cannot keep a listener to loopback").WithHint("--allow-network lets the command listen")
	case req.PrivateTmp:
		return refuse("--private-tmp", mounts).WithHint("--scratch gives the run a TMPDIR of its own")
	case req.Layer != plan.Layer{}:
		return refuse("--overlay", mounts)
	case len(req.GrantedDevices) > 0:
		return refuse("--allow-device", "it cannot tell the host's terminals and disks from other devices")
	}
	return nil
}

// checkSpelling refuses a path that the disk finds under another spelling, in
// case or accents or through a firmlink. Rules are compared byte by byte, so a
// restriction would miss the grant that it lies in.
func checkSpelling(req *Request, spell func(string) string) *plan.Failure {
	f := newFinder()
	for _, given := range slices.Concat([]string{req.Root}, req.Write, req.Protect, req.Hide, req.PolicyFiles, req.Sockets) {
		at := f.find(given)
		for _, name := range append(at.links, at.Name) {
			if onDisk := spell(name); onDisk != name {
				return plan.Fail(plan.Invalid, "make a rule for %q: the disk spells it %q", name, onDisk).WithHint("use that spelling")
			}
		}
	}
	return nil
}
