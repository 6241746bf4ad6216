package resolve

import (
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
)

// credentialPaths yields each credential store that may exist, and what it holds.
func (r *resolver) credentialPaths() iter.Seq2[string, string] {
	account := plan.Account{UID: os.Geteuid(), Getenv: os.Getenv}
	for _, home := range r.Homes {
		at := r.find(home)
		if at.Type == plan.Folder && !slices.Contains(account.Homes, at.Name) {
			account.Homes = append(account.Homes, at.Name)
		}
	}
	return func(yield func(name, why string) bool) {
		missing := missingFolders{"": false}
		for _, store := range plan.Stores {
			for name := range account.Expand(store.Paths) {
				if !missing.above(name) && !absent(name) && !yield(name, store.Why) {
					return
				}
			}
		}
	}
}

// missingFolders saves system calls: most stores are missing, and many share a folder that is.
type missingFolders map[string]bool

// above reports whether a folder on the way to name is missing.
func (m missingFolders) above(name string) bool {
	folder := name[:max(0, strings.LastIndexByte(name, '/'))]
	missing, known := m[folder]
	if !known {
		missing = m.above(folder) || absent(folder)
		m[folder] = missing
	}
	return missing
}
