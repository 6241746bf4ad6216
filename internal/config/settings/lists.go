package settings

import (
	"slices"
	"strings"
)

func (r *Resolved) tidy() {
	for _, spec := range Specs {
		if spec.tidy != nil {
			spec.tidy(r)
		}
	}
}

// distinct returns the first of each item.
func distinct[T comparable](list []T) []T {
	return firstOfEach(slices.Clone(list), func(item T) T { return item })
}

// lastValues returns the last of each variable's pairs.
func lastValues(env []string) []string {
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
