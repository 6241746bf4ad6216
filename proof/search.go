package proof

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/tree"
)

// untrusted reports whether path belongs to the target, or can be changed by a
// proof. An interpreter is trusted: a proof may read whatever it calls its installation.
func untrusted(path string, opts Options) bool {
	return !filepath.IsAbs(path) || slices.ContainsFunc(append(slices.Clip(opts.Command.Policy.Write), opts.Target), func(grant string) bool {
		return grant != "" && reaches(grant, path)
	})
}

// trimPath drops the untrusted folders of a PATH.
func trimPath(search string, opts Options) string {
	kept := slices.DeleteFunc(filepath.SplitList(search), func(dir string) bool { return untrusted(dir, opts) })
	return strings.Join(kept, string(filepath.ListSeparator))
}

// reaches reports whether writing to grant can change what is in dir. Each
// folder on the way counts, since a link that leads out of a grant can be turned.
func reaches(grant, dir string) bool {
	grant, err := tree.Resolve(grant)
	if err != nil {
		return true
	}
	if real, err := tree.Resolve(dir); err != nil || real == filepath.Dir(grant) && !isFolder(grant) {
		return true
	}
	for ; ; dir = filepath.Dir(dir) {
		if real, err := tree.Resolve(dir); err != nil || tree.Contains(grant, real) {
			return true
		}
		if dir == filepath.Dir(dir) {
			return false
		}
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
