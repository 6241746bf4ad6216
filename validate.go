package confine

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/confine/confine/internal/backend"
	"github.com/confine/confine/internal/plan"
	"github.com/confine/confine/internal/runopt"
	"github.com/confine/confine/internal/supervise"
	"github.com/confine/confine/internal/tree"
)

// resolve checks everything in cmd but the presence of a program, and follows its paths.
func resolve(cmd *Command, opts runopt.Options) (*backend.Request, *plan.Failure) {
	p := &cmd.Policy
	limits, badLimits := cmd.Limits.forPlan()
	network, badNetwork := p.network()
	if failure := cmp.Or(checkTexts(cmd), p.checkChoices(), badLimits, badNetwork); failure != nil {
		return nil, failure
	}
	spec := backend.Spec{
		Args: cmd.Args, Root: cmd.Root, Dir: cmd.Dir, Homes: backend.Homes(),
		Write: p.Write, Read: p.Read, Protect: p.Protect, Hide: p.Hide,
		Sockets: p.AllowSockets, Devices: p.AllowDevices, PolicyFiles: p.PolicyFiles,
		SystemReads: p.ReadScope == ReadSystem, PrivateTmp: p.PrivateTmp, GitWorktree: p.GitWorktree,
		AllowNetwork: p.AllowNetwork, Network: network,
		Observe: p.Observe != ObserveOff, ObserveReads: p.Observe != ObserveWrites,
		Tolerate: p.Tolerate, Limits: limits, Layer: opts.Layer,
	}
	if opts.Terminal != nil {
		spec.Terminal = opts.Terminal.Name()
	}
	return backend.Resolve(spec)
}

func checkTexts(cmd *Command) *plan.Failure {
	p := &cmd.Policy
	if cmd.Root == "" {
		return plan.Fail(plan.Invalid, "no root was given").WithHint("name the folder that the command may write")
	}
	paths := slices.Concat(p.Write, p.Read, p.Protect, p.Hide, p.AllowSockets, p.AllowDevices, p.PolicyFiles)
	if slices.Contains(paths, "") {
		return plan.Fail(plan.Invalid, "a path in the policy is empty")
	}
	for _, group := range []struct {
		what  string
		texts []string
	}{{"argument", cmd.Args}, {"path", append(paths, cmd.Root, cmd.Dir)}, {"glob", p.Tolerate}} {
		if at := slices.IndexFunc(group.texts, hasNUL); at >= 0 {
			return plan.Fail(plan.Invalid, "the %s %.80q holds a NUL byte", group.what, group.texts[at])
		}
	}
	for _, pair := range cmd.Env {
		switch name, _, ok := strings.Cut(pair, "="); {
		case !ok || name == "":
			return plan.Fail(plan.Invalid, "the variable %.80q is not of the form KEY=value", name)
		case hasNUL(pair):
			return plan.Fail(plan.Invalid, "the variable %.80q holds a NUL byte", name)
		}
	}
	return nil
}

func hasNUL(text string) bool { return strings.Contains(text, "\x00") }

func (p *Policy) checkChoices() *plan.Failure {
	if !slices.Contains([]ReadScope{"", ReadHost, ReadSystem}, p.ReadScope) {
		return plan.Fail(plan.Invalid, "unknown read scope %q", p.ReadScope).WithHint("use host or system")
	}
	if !slices.Contains([]Observe{"", ObserveAll, ObserveWrites, ObserveOff}, p.Observe) {
		return plan.Fail(plan.Invalid, "unknown level of observation %q", p.Observe).WithHint("use all, writes or off")
	}
	if err := tree.CheckFiles(p.HomeFiles); err != nil && p.Scratch {
		return plan.Fail(plan.Invalid, "fill the scratch folder: %v", err)
	}
	return nil
}

func (p *Policy) network() (plan.Network, *plan.Failure) {
	network := plan.Network{Hosts: p.AllowHosts}
	for _, list := range []struct {
		from []int
		to   *[]uint16
	}{{p.AllowPorts, &network.Ports}, {p.Publish, &network.Publish}} {
		seen := map[int]bool{}
		for _, port := range list.from {
			if port < 1 || port > math.MaxUint16 {
				return network, plan.Fail(plan.Invalid, "the port %d is not between 1 and %d", port, math.MaxUint16)
			}
			if !seen[port] {
				seen[port] = true
				*list.to = append(*list.to, uint16(port))
			}
		}
	}
	if _, err := supervise.Grants(network); err != nil {
		return network, plan.Fail(plan.Invalid, "%v", err)
	}
	if p.AllowNetwork {
		return plan.Network{}, nil // The host's network holds every narrower grant.
	}
	return network, nil
}

// withDefaults leaves no field zero: what has no default is Unlimited.
func (l Limits) withDefaults() Limits {
	return Limits{
		Timeout: cmp.Or(l.Timeout, time.Minute), MaxCPU: cmp.Or(l.MaxCPU, Unlimited),
		MaxMemory: cmp.Or(l.MaxMemory, Unlimited), MaxProcs: cmp.Or(l.MaxProcs, 1024),
		MaxFileSize: cmp.Or(l.MaxFileSize, 1<<30), MaxAddressSpace: cmp.Or(l.MaxAddressSpace, Unlimited),
		MaxOpenFiles: cmp.Or(l.MaxOpenFiles, Unlimited), MaxOutput: cmp.Or(l.MaxOutput, 8<<20),
	}
}

func (l Limits) forPlan() (limits plan.Limits, failure *plan.Failure) {
	bound := func(name string, value int64) int64 {
		if value < 0 && failure == nil {
			failure = plan.Fail(plan.Invalid, "the limit %s is negative", name).WithHint("confine.Unlimited lifts a limit")
		}
		if value == Unlimited {
			return 0
		}
		return value
	}
	l = l.withDefaults()
	limits = plan.Limits{
		Timeout: time.Duration(bound("Timeout", int64(l.Timeout))), CPU: time.Duration(bound("MaxCPU", int64(l.MaxCPU))),
		Memory: bound("MaxMemory", l.MaxMemory), Procs: bound("MaxProcs", l.MaxProcs),
		FileSize: bound("MaxFileSize", l.MaxFileSize), AddressSpace: bound("MaxAddressSpace", l.MaxAddressSpace),
		OpenFiles: bound("MaxOpenFiles", l.MaxOpenFiles), Output: bound("MaxOutput", l.MaxOutput),
	}
	return limits, failure
}
