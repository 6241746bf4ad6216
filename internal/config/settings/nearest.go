package settings

import "strings"

// Nearest returns the key that name is most likely a slip for.
func Nearest(name string) Key {
	name = strings.ReplaceAll(strings.ToLower(name[:min(len(name), 64)]), "_", "-")
	best, least := Key(versionKey), distance(name, versionKey)
	for _, spec := range Specs {
		d := distance(name, string(spec.Key))
		if _, tail, _ := strings.Cut(string(spec.Key), "-"); tail != "" {
			d = min(d, 1+distance(name, tail)) // "memory" means max-memory
		}
		if d < least {
			best, least = spec.Key, d
		}
	}
	return best
}

// distance counts the insertions and deletions that turn a into b, so that a
// longer word with the same letters is nearer than a different word.
func distance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			next := max(common[j], common[j+1])
			if a[i] == b[j] {
				next = diagonal + 1
			}
			diagonal, common[j+1] = common[j+1], next
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}
