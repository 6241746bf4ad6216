package backend

import (
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// Namespace plans a run in namespaces of its own, on a read-only copy of the
// host's tree, with Landlock and the filter on top.
func Namespace(req *resolve.Request, host Host) (*plan.Plan, *plan.Failure) {
	if host.LandlockABI == 0 {
		return nil, plan.Fail(plan.Unavailable, "close the host's FIFOs, which a read-only mount leaves open: %s", host.NoLandlock)
	}
	req = withStraysCovered(req)
	p, failure := linuxPlan(req, host, false)
	if failure != nil {
		return nil, failure
	}
	if req.Network.Ask && !p.Guards.Trace {
		return nil, plan.Fail(plan.Unavailable, "enforce --ask on the namespace backend: with no tracer, a connection is not seen before it is made").
			WithHint(`drop --observe off, or see "confine doctor"`)
	}
	p.Isolation = plan.Isolation{Privilege: host.Privileges[0], OwnNetwork: !req.AllowNetwork}
	// Root could write sysctls there, with no capability.
	p.WritableProc = !host.Root && !req.Observe
	p.ProcTimes = accessTimes(req.Mounts.OptionsAt("/proc"))
	layOut(p, req, host)

	// Nothing is in /dev but what layOut put there.
	grant(p, resolve.Path{Name: "/dev", Type: plan.Folder}, plan.ReadAll|plan.Use)
	for _, device := range req.GrantedDevices {
		grant(p, device, plan.ReadAll|plan.Use)
	}
	for _, folder := range p.View.Private {
		grant(p, resolve.Path{Name: folder, Type: plan.Folder}, plan.WriteAll)
	}
	if p.WritableProc {
		grant(p, resolve.Path{Name: "/proc", Type: plan.Folder}, plan.Use)
	}
	p.Landlock.LimitReads = req.SystemReads
	if req.SystemReads {
		grantShown(p, req)
		for _, r := range req.Readable {
			grantIfThere(p, r, plan.ReadAll)
		}
	}
	if !p.Guards.Trace {
		declareUntraced(p, host)
	}
	if at := slices.IndexFunc(req.Outside, func(folder string) bool { return !req.Covered(folder) }); at >= 0 {
		p.Canary = canaryIn(req.Outside[at], host)
	} else {
		p.Canary, p.CanaryByMount = canaryIn("/", host), true
	}
	return p, nil
}

func accessTimes(mountOptions string) plan.AccessTimes {
	if mountOptions == "" {
		return plan.AccessTimes{}
	}
	options := strings.Split(mountOptions, ",")
	never := slices.Contains(options, "noatime")
	return plan.AccessTimes{
		Never: never, Always: !never && !slices.Contains(options, "relatime"), NotFolders: slices.Contains(options, "nodiratime"),
	}
}

func declareUntraced(p *plan.Plan, host Host) {
	declare(p, plan.DenialReports)
	if p.Limits.Procs != 0 {
		p.Limits.ProcsByRlimit = !host.Root && host.ProcsByNamespace
		if !p.Limits.ProcsByRlimit {
			declare(p, plan.MaxProcs)
		}
	}
	if p.Limits.CPU != 0 {
		declare(p, plan.MaxCPU) // It is still sampled, but a child that nobody waits for takes its time with it.
	}
}
