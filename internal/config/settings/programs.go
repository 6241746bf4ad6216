package settings

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/toolchain"
)

// WithPrograms returns the command with the caller's PATH, unless one was
// given, and able to read the programs on it. It also lists what it grants for that.
func (r *Resolved) WithPrograms() (cmd confine.Command, granted []string) {
	cmd = r.Command
	cmd.Env = slices.Clone(cmd.Env)
	folders := filepath.SplitList(cmp.Or(r.variable("PATH"), basePath))
	if !slices.ContainsFunc(r.Applied, replacesPath) {
		own := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool { return !filepath.IsAbs(folder) })
		folders = distinct(append(own, folders...))
		cmd.Env = append(cmd.Env, "PATH="+strings.Join(folders, string(filepath.ListSeparator)))
	}
	site := siteOf(cmd)
	site.Paths = derivedFor(cmd.Root, cmd.Policy.Write)
	granted, env := toolchain.Programs(site, folders)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if r.variable(name) == "" {
			cmd.Env = append(cmd.Env, name+"="+env[name])
		}
	}
	if cmd.Policy.ReadScope != confine.ReadSystem {
		return cmd, nil
	}
	cmd.Policy.Read = slices.Concat(cmd.Policy.Read, granted)
	return cmd, granted
}

// replacesPath is false for a preset, which only adds to PATH.
func replacesPath(s Setting) bool {
	name, _, _ := strings.Cut(s.Value, "=")
	return s.Key == Env && name == "PATH" && !strings.HasPrefix(s.Origin, "preset ")
}
