package backend

import (
	"iter"
	"strings"
)

// pathSet holds resolved paths. A question about a name costs one look for each
// of its elements, however many paths the set has.
type pathSet map[string]bool

func setOf[T named](list []T) pathSet {
	set := make(pathSet, len(list))
	for _, item := range list {
		set[item.name()] = true
	}
	return set
}

// holds reports whether name is one of the paths, or lies in one.
func (s pathSet) holds(name string) bool { return s.innermost(name) != "" }

// innermost returns the longest path that holds name, or nothing.
func (s pathSet) innermost(name string) string {
	for folder := range upwards(name) {
		if s[folder] {
			return folder
		}
	}
	return ""
}

// upwards yields a resolved path and then each folder above it.
func upwards(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name != "" && yield(name) && name != "/" {
			slash := strings.LastIndexByte(name, '/')
			if slash < 0 {
				return
			}
			name = name[:max(slash, 1)]
		}
	}
}
