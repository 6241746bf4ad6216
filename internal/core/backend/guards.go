package backend

import (
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// linuxPlan holds what the two Linux backends share: the filter's guards, and
// Landlock's rules for all that can be changed or reached. With an emulated
// loopback the helper makes the run's sockets, and so need not borrow them.
func linuxPlan(req *resolve.Request, host Host, loopback bool) (*plan.Plan, *plan.Failure) {
	p := basePlan(req)
	trace := req.Observe && !host.NoTracing
	p.Guards = plan.Guards{
		Trace: trace, WatchReads: trace && req.ObserveReads, WatchMappings: trace && req.Limits.AddressSpace != 0, NoSetuid: host.Root,
		WatchMemory: trace && req.Limits.Memory != 0, BoundFiles: req.Limits.FileSize != 0,
	}
	// Any open may reach the limit on open files, so none is harmless under one.
	p.Guards.Listen = trace && !req.ObserveExactly && !host.NoListener && req.Limits.OpenFiles == 0
	p.Guards.Devices, p.Guards.Loopback, p.Guards.Session = len(req.GrantedDevices) > 0, loopback, req.Session
	switch {
	case host.LandlockABI >= plan.ABISockets:
		p.Guards.Sockets = plan.SocketsLandlock
	case loopback, trace && !host.NoBorrowing:
		p.Guards.Sockets = plan.SocketsBrokered
	case len(req.GrantedSockets) > 0:
		return nil, plan.Fail(plan.Unavailable, "enforce --allow-socket: before Linux 7.1 that takes tracing and pidfd_getfd, and this run lacks one")
	default:
		declare(p, plan.UnixSockets)
	}
	p.Landlock.ABI = host.LandlockABI
	for _, w := range req.Writable {
		grant(p, w, plan.WriteAll)
	}
	for _, socket := range req.GrantedSockets {
		grant(p, socket, plan.Connect)
	}
	return p, nil
}

func grant(p *plan.Plan, on resolve.Path, access plan.Access) {
	p.Landlock.Rules = append(p.Landlock.Rules, plan.PathRule{Path: on.Name, Type: on.Type, Access: access})
}

// grantIfThere is for paths that may have gone by the time the rule is made.
func grantIfThere(p *plan.Plan, on resolve.Path, access plan.Access) {
	p.Landlock.Rules = append(p.Landlock.Rules, plan.PathRule{Path: on.Name, Type: on.Type, Access: access, Optional: true})
}
