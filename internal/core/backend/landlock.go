package backend

import (
	"cmp"
	"slices"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

// Landlock plans a run that shares the host's namespaces. Landlock confines its
// paths, and the filter and the tracer cover what Landlock does not.
func Landlock(req *resolve.Request, host Host) (*plan.Plan, *plan.Failure) {
	switch {
	case host.LandlockABI == 0:
		return nil, plan.Fail(plan.Unavailable, "confine paths: %s", host.NoLandlock)
	case host.NoTracing:
		return nil, plan.Fail(plan.Unavailable, "trace the command, which the landlock backend needs to guard metadata and to end the run: the host refuses ptrace").
			Lacking(plan.Tracing)
	}
	if failure := needsNamespaces(req, host); failure != nil {
		failure.NeedsNamespaces = true
		return nil, failure
	}
	p, failure := linuxPlan(req, host, !req.AllowNetwork && !host.NoListener)
	if failure != nil {
		return nil, failure
	}
	p.Guards.SharedHost, p.Guards.Offline, p.Guards.BrokerTruncate = true, !req.AllowNetwork, host.LandlockABI < plan.ABITruncate
	p.Guards.Supply = !host.NoListener
	if p.Guards.Loopback {
		for _, file := range nameFiles(req, host) {
			p.View.Texts = append(p.View.Texts, file.Text)
		}
	}
	p.View.SharedMemory, p.View.Protected = req.SharedMemory, nil
	for _, r := range req.Protected {
		if r.Otherwise != resolve.OfSessions {
			declare(p, r.Otherwise)
		}
	}

	// Reads are limited under every scope, to keep the host's devices closed.
	p.Landlock.LimitReads = true
	for _, device := range resolve.StandardDevices {
		if !resolve.Restricted(device, req.Hidden) {
			grantIfThere(p, resolve.Path{Name: device, Type: plan.Device}, plan.Read|plan.Use)
		}
	}
	if req.Terminal != "" {
		grant(p, resolve.Path{Name: req.Terminal, Type: plan.Device}, plan.Read|plan.Use)
	}
	readable := slices.Clone(req.Readable)
	if !req.SystemReads {
		readable = []resolve.Path{{Name: "/", Type: plan.Folder}}
		readable = append(readable, slices.DeleteFunc(slices.Clone(req.Readable), func(r resolve.Path) bool { return !plan.Within(r.Name, "/dev/shm") })...)
	}
	grantShown(p, req)
	carver := newCarver(p, req, host)
	for _, r := range readable {
		if failure := carver.carve(r); failure != nil {
			return nil, failure
		}
	}
	writable := req.Mounts.SetOf(req.Writable...)
	at := slices.IndexFunc(req.Outside, func(folder string) bool { return !writable.Covers(folder) })
	if at < 0 {
		return nil, noCanary()
	}
	p.Canary, p.SocketFolder = canaryIn(req.Outside[at], host), req.Outside[at]
	return p, nil
}

// needsNamespaces names the first part of req that Landlock cannot enforce.
func needsNamespaces(req *resolve.Request, host Host) *plan.Failure {
	const mounts = "the run has no mounts of its own"
	const network = "its own network needs a seccomp listener, and Linux 5.19 or later"
	refuse := func(flag, why string) *plan.Failure {
		return plan.Fail(plan.Unavailable, "enforce %s on the landlock backend: %s", flag, why)
	}
	switch {
	case !req.Observe:
		return refuse("--observe off", "its tracer is part of the confinement")
	case len(req.Network.Hosts) > 0 && host.NoListener:
		return refuse("--allow-host", network)
	case len(req.Network.Ports) > 0 && host.NoListener:
		return refuse("--allow-port", network)
	case len(req.Network.Publish) > 0 && host.NoListener:
		return refuse("--publish", network)
	case req.Network.Ask && host.NoListener:
		return refuse("--ask", network)
	case req.PrivateTmp:
		return refuse("--private-tmp", mounts)
	case req.Layer != plan.Layer{}:
		return refuse("--overlay", mounts)
	case len(req.GrantedDevices) > 0:
		return refuse("--allow-device", "it cannot tell a device's requests from those that change a file")
	}
	const onlyGrants = "its rules only grant, so nothing inside a writable path can be closed"
	writable := resolve.SetOf(req.Writable)
	for _, r := range req.Hidden {
		switch {
		case !writable.Holds(r.Name):
		case r.Builtin:
			return plan.Fail(plan.Unavailable, "hide the credential store %q on the landlock backend: %s; move it, or name it with --read if the command may read and change it",
				r.Name, onlyGrants)
		default:
			return refuse(plan.Flag("--hide", r.Name), onlyGrants)
		}
	}
	for _, r := range req.Protected {
		if r.Otherwise == "" {
			return refuse(plan.Flag("--protect", cmp.Or(r.Asked, r.Name)), onlyGrants)
		}
	}
	return needsMounts(req)
}

// needsMounts names the first mount of the host's that a rule for a writable
// path would open, although it is no part of that path's files.
func needsMounts(req *resolve.Request) *plan.Failure {
	refuse := func(format string, args ...any) *plan.Failure {
		return plan.Fail(plan.Unavailable, "confine writes on the landlock backend: "+format, args...)
	}
	for _, s := range req.Strays {
		if resolve.Within(s.Name, req.Writable) {
			return refuse("the kernel's %s is mounted at %q, in a writable path", s.FileSystem, s.Name)
		}
	}
	for point, w := range req.Mounts.Annexed(req.Writable) {
		return refuse("the mount at %q would be writable too, as it lies in another mount of %q", point, w.Name)
	}
	return nil
}
