package resolve

import (
	"iter"
	"strings"
)

// PathSet holds resolved paths. A question about a name costs one look for each
// of its elements, however many paths the set has.
type PathSet map[string]bool

// SetOf returns the set of the paths in list.
func SetOf[T named](list []T) PathSet {
	set := make(PathSet, len(list))
	for _, item := range list {
		set[item.name()] = true
	}
	return set
}

// Holds reports whether name is one of the paths, or lies in one.
func (s PathSet) Holds(name string) bool { return s.innermost(name) != "" }

// innermost returns the longest path that holds name, or nothing.
func (s PathSet) innermost(name string) string {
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
