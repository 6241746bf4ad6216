package job

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/tree"
)

// TrimOwnPath takes the folders that commands can write out of this process's
// PATH. A proof's interpreter is trusted: it is asked where it lives, under none
// of the ceiling's rules on reading, and the proof may then read what it names.
func TrimOwnPath(ceiling confine.Command) error {
	return os.Setenv("PATH", trimPath(os.Getenv("PATH"), ceiling))
}

// trimmedEnv is TrimOwnPath for a PATH that the ceiling sets.
func trimmedEnv(ceiling confine.Command) []string {
	env := slices.Clone(ceiling.Env)
	for i, pair := range env {
		if search, ok := strings.CutPrefix(pair, "PATH="); ok {
			env[i] = "PATH=" + trimPath(search, ceiling)
		}
	}
	return env
}

func trimPath(search string, ceiling confine.Command) string {
	writable := ceiling.Policy.Write
	if ceiling.Root != "" {
		writable = slices.Concat(writable, []string{ceiling.Root})
	}
	kept := slices.DeleteFunc(filepath.SplitList(search), func(dir string) bool {
		return filepath.IsAbs(dir) && slices.ContainsFunc(writable, func(grant string) bool { return reaches(grant, dir) })
	})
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
