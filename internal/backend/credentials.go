package backend

import (
	"iter"
	"strings"

	"github.com/confine/confine/internal/plan"
)

// credentialPaths yields each credential store that may exist, and what it holds.
func (r *resolver) credentialPaths() iter.Seq2[string, string] {
	var homes []Path
	for _, home := range r.Homes {
		if at := r.find(home); at.Type == plan.Folder && (len(homes) == 0 || homes[0] != at.Path) {
			homes = append(homes, at.Path)
		}
	}
	return func(yield func(name, why string) bool) {
		// Most are missing, and many share a folder that is.
		missing := map[string]bool{}
		offer := func(home, rest, why string) bool {
			name := home + rest
			if slash := strings.IndexByte(rest[1:], '/'); slash > 0 {
				folder := name[:len(home)+1+slash]
				if _, known := missing[folder]; !known {
					missing[folder] = absent(folder)
				}
				if missing[folder] {
					return true
				}
			}
			return absent(name) || yield(name, why)
		}
		for _, store := range plan.Stores {
			for _, name := range store.Paths {
				rest, inHome := strings.CutPrefix(name, "~")
				if !inHome && !offer("", name, store.Why) {
					return
				}
				for i := 0; inHome && i < len(homes); i++ {
					if !offer(homes[i].Name, rest, store.Why) {
						return
					}
				}
			}
		}
	}
}
