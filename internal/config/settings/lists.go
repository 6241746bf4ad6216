package settings

import (
	"slices"
	"strings"

	"github.com/confine/confine"
)

// tidy drops the repeats from cmd's lists. Each list becomes a new array, so
// that appending to it never writes into one that the defaults share.
func tidy(cmd *confine.Command) {
	p := &cmd.Policy
	for _, list := range []*[]string{
		&p.PolicyFiles, &p.Write, &p.Read, &p.Protect, &p.Hide, &p.AllowDevices, &p.AllowHosts, &p.AllowSockets, &p.Tolerate,
	} {
		*list = distinct(*list)
	}
	p.AllowPorts, p.Publish, cmd.Env = distinct(p.AllowPorts), distinct(p.Publish), LastValues(cmd.Env)
}

// distinct returns the first of each item.
func distinct[T comparable](list []T) []T {
	return firstOfEach(slices.Clone(list), func(item T) T { return item })
}

// LastValues returns the last of each variable's pairs.
func LastValues(env []string) []string {
	env = slices.Clone(env)
	slices.Reverse(env)
	env = firstOfEach(env, func(pair string) string { return strings.SplitAfterN(pair, "=", 2)[0] })
	slices.Reverse(env)
	return env
}

func firstOfEach[T any, K comparable](list []T, key func(T) K) []T {
	seen := make(map[K]bool, len(list))
	return slices.DeleteFunc(list, func(item T) bool {
		repeat := seen[key(item)]
		seen[key(item)] = true
		return repeat
	})
}
