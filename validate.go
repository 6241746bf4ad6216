package confine

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/supervise"
	"github.com/confine/confine/internal/core/tree"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/runopt"
)

// resolveCommand checks everything in cmd but the presence of a program, and follows its paths.
func resolveCommand(cmd *Command, opts runopt.Options) (*resolve.Request, *plan.Failure) {
	p := &cmd.Policy
	limits, commandLimits, badLimits := cmd.Limits.forPlan()
	network, badNetwork := p.network()
	if failure := cmp.Or(checkTexts(cmd), p.checkChoices(), badLimits, badNetwork); failure != nil {
		return nil, failure
	}
	spec := resolve.Spec{
		Args: cmd.Args, Root: cmd.Root, Dir: cmd.Dir, Homes: resolve.Homes(),
		Write: p.Write, Read: p.Read, Protect: p.Protect, Hide: p.Hide,
		Sockets: p.AllowSockets, Devices: p.AllowDevices, PolicyFiles: p.PolicyFiles,
		SystemReads: p.ReadScope == ReadSystem, PrivateTmp: p.PrivateTmp, GitWorktree: p.GitWorktree,
		AllowNetwork: p.AllowNetwork, Network: network,
		Observe: p.Observe != ObserveOff, ObserveReads: p.Observe != ObserveWrites,
		Tolerate: p.Tolerate, Limits: limits, CommandLimits: commandLimits, Layer: opts.Layer,
	}
	if opts.Terminal != nil {
		spec.Terminal = opts.Terminal.Name()
	}
	req, failure := resolve.Resolve(spec)
	return req, hint.ForLink(failure)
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
