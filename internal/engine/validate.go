package engine

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/supervise"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/tree"
)

// Check returns what is wrong with cmd, or nil. It needs neither a program nor a backend.
func Check(cmd Command) *plan.Failure {
	_, failure := resolveCommand(&cmd, Options{})
	return failure
}

// resolveCommand checks everything in cmd but the presence of a program, and follows its paths.
func resolveCommand(cmd *Command, opts Options) (*resolve.Request, *plan.Failure) {
	badSecrets := cmd.readSecrets() // First, as it adds hosts.
	network, badNetwork := cmd.network()
	if failure := cmp.Or(badSecrets, checkTexts(cmd), cmd.checkChoices(), cmd.BadLimits, badNetwork, checkDescriptors(cmd.PassFDs)); failure != nil {
		return nil, failure
	}
	network.Ask = cmd.Ask && !cmd.AllowNetwork
	network.Widenable = network.Ask || opts.Gate != nil && !cmd.AllowNetwork
	spec := cmd.Spec
	spec.Homes, spec.Network, spec.Layer = resolve.Homes(), network, opts.Layer
	spec.Passed = slices.Compact(slices.Sorted(slices.Values(cmd.PassFDs)))
	spec.Session = opts.Session != nil
	spec.SystemReads = cmd.ReadScope == "system"
	spec.Observe, spec.ObserveReads = cmd.ObserveLevel != "off", cmd.ObserveLevel != "writes"
	spec.ObserveExactly = cmd.ObserveLevel == "exact" || cmd.Strict
	if opts.Terminal != nil {
		spec.Terminal = opts.Terminal.Name()
	}
	follow := resolve.Resolve
	if cmd.SSHAgent {
		follow = cmd.resolveWithAgent
	}
	req, failure := follow(spec)
	if failure == nil {
		req.OwnCopies = rootsSSHConfig(req)
	}
	if failure == nil {
		req.Warnings = append(req.Warnings, missingDescriptors(cmd)...)
		req.Warnings = append(req.Warnings, cmd.secretWarnings()...)
	}
	return req, hint.ForLink(failure)
}

func checkProgram(args []string) *plan.Failure {
	if len(args) == 0 || args[0] == "" {
		return plan.Fail(plan.Invalid, "no command was given").WithHint("name the program to run, and its arguments")
	}
	return nil
}

func checkTexts(cmd *Command) *plan.Failure {
	if cmd.Root == "" {
		return plan.Fail(plan.Invalid, "no root was given").WithHint("name the folder that the command may write")
	}
	paths := slices.Concat(cmd.Write, cmd.Read, cmd.Protect, cmd.Hide, cmd.Sockets, cmd.Devices, cmd.PolicyFiles)
	if slices.Contains(paths, "") {
		return plan.Fail(plan.Invalid, "a path in the policy is empty")
	}
	for _, group := range []struct {
		what  string
		texts []string
	}{{"argument", cmd.Args}, {"path", append(paths, cmd.Root, cmd.Dir)}, {"glob", cmd.Tolerate}} {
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

func (cmd *Command) checkChoices() *plan.Failure {
	if !slices.Contains([]string{"", "host", "system"}, cmd.ReadScope) {
		return plan.Fail(plan.Invalid, "unknown read scope %q", cmd.ReadScope).WithHint("use host or system")
	}
	if !slices.Contains([]string{"", "exact", "all", "writes", "off"}, cmd.ObserveLevel) {
		return plan.Fail(plan.Invalid, "unknown level of observation %q", cmd.ObserveLevel).WithHint("use exact, all, writes or off")
	}
	if err := tree.CheckFiles(cmd.HomeFiles); err != nil && cmd.Scratch {
		return plan.Fail(plan.Invalid, "fill the scratch folder: %v", err)
	}
	return nil
}

func (cmd *Command) network() (plan.Network, *plan.Failure) {
	network := plan.Network{Hosts: cmd.AllowHosts}
	for _, list := range []struct {
		from []int
		to   *[]uint16
	}{{cmd.AllowPorts, &network.Ports}, {cmd.Publish, &network.Publish}} {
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
	if cmd.AllowNetwork {
		return plan.Network{}, nil // The host's network holds every narrower grant.
	}
	return network, nil
}
