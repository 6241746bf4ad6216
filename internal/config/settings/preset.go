package settings

import (
	"cmp"
	"embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/toolchain"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/tree"
)

//go:embed presets/*.toml
var presetFiles embed.FS

// basePath is the PATH of a run that sets none.
const basePath = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

func siteOf(cmd confine.Command) toolchain.Site {
	policy := cmd.Policy
	site := toolchain.Site{
		Home:    callerHome(),
		Offline: !policy.AllowNetwork && !policy.Ask && len(policy.AllowHosts)+len(policy.AllowHTTP)+len(policy.Secrets)+len(policy.AllowPorts)+len(policy.AllowSockets) == 0,
		Read:    absolute(policy.Read),
		Write:   absolute(policy.Write),
		Hide:    absolute(policy.Hide),
		Memo:    toolchain.NewMemo(),
	}
	site.OpenNetwork = policy.AllowNetwork
	for _, secret := range policy.Secrets {
		name, _, _ := strings.Cut(secret, "@")
		site.Secrets = append(site.Secrets, name)
	}
	site.Variables = map[string]string{}
	for _, pair := range cmd.Env {
		name, value, _ := strings.Cut(pair, "=")
		site.Variables[name] = value
	}
	if root, err := filepath.Abs(cmd.Root); err == nil && cmd.Root != "" {
		site.Root = RealPath(root)
	}
	return site
}

func absolute(paths []string) (found []string) {
	for _, path := range paths {
		if path, err := filepath.Abs(path); err == nil {
			found = append(found, path)
		}
	}
	return found
}

// derivedFor returns what checks derived paths for a run with these writable ones.
// Runs write the presets' caches too.
func derivedFor(root string, write []string) *resolve.Derived {
	writable := append([]string{root}, write...)
	if base, err := cacheBase(); err == nil {
		writable = append(writable, filepath.Join(base, cacheName, cacheLayout), filepath.Join(base, cacheName, agentsLayout))
	}
	return resolve.NewDerived(slices.DeleteFunc(writable, func(name string) bool { return name == "" }))
}

// addPreset adds one toolchain, with its cache if there is a project to keep it for.
func (r *Resolved) addPreset(name string, site toolchain.Site, dry bool) error {
	origin := "preset " + name
	if info, err := os.Stat(site.Root); err == nil && info.IsDir() && toolchain.Name(name) != toolchain.Git {
		site.Cache, err = cacheFolder(site, name, dry)
		if err != nil {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s keeps no cache: %v; set XDG_CACHE_HOME to a folder outside the root", origin, err))
		}
	}
	kit := toolchain.Find(toolchain.Name(name), site)
	if kit.Err != nil {
		return fmt.Errorf("%s: %w", origin, kit.Err)
	}
	if site.Cache != "" {
		cache, err := os.OpenRoot(site.Cache)
		switch {
		case err != nil && dry:
			r.Unmade = append(r.Unmade, site.Cache)
		case err != nil:
			return fmt.Errorf("%s: %w", origin, err)
		default:
			defer cache.Close()
			if kit.Seed != nil && !dry {
				kit.Seed(cache)
			}
		}
	}
	if err := r.addKit(name, kit, site, origin); err != nil {
		return err
	}
	return r.extendPath(kit.Bin, site.Cache, origin)
}

// addKit applies the preset file called name, filled in from kit.
func (r *Resolved) addKit(name string, kit toolchain.Kit, site toolchain.Site, origin string) error {
	data, err := presetFiles.ReadFile("presets/" + name + ".toml")
	if err != nil {
		return err
	}
	template, err := parse(name, data)
	if err != nil {
		return err
	}
	kit.Values["cache"] = site.Cache
	var list []Setting
	for _, s := range template {
		found := true
		value := os.Expand(s.Value, func(placeholder string) string {
			found = found && kit.Values[placeholder] != ""
			return kit.Values[placeholder]
		})
		if found && (s.Key != Read || site.Paths.Grantable(value)) {
			list = append(list, Setting{s.Key, value, origin})
		}
	}
	add := func(key Key, values []string) {
		for _, value := range values {
			list = append(list, Setting{key, value, origin})
		}
	}
	add(Read, kit.Read)
	add(Secret, kit.Secrets)
	add(Hide, kit.Hide)
	add(Tolerate, kit.Tolerate)
	r.Warnings = distinct(append(r.Warnings, kit.Warnings...))
	policy := &r.Command.Policy
	files := map[string]string{}
	maps.Copy(files, policy.HomeFiles)
	for name, content := range kit.HomeFiles {
		// The caller's own files stay, and a preset's replace project mode's.
		if _, own := r.ownFiles[name]; !own && content != "" {
			files[name] = content
		}
	}
	policy.HomeFiles = files
	policy.GitWorktree = policy.GitWorktree || toolchain.Name(name) == toolchain.Git
	if err := r.apply(list); err != nil {
		return err
	}
	return r.apply(r.variablesOf(kit, origin))
}

// variablesOf returns the variables of a kit that the run does not have yet.
func (r *Resolved) variablesOf(kit toolchain.Kit, origin string) (list []Setting) {
	values := maps.Clone(kit.Env)
	for name, options := range kit.Options {
		values[name] = r.variable(name)
		for _, option := range options {
			if !strings.Contains(values[name], option) {
				values[name] = strings.TrimSpace(values[name] + " " + option)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != r.variable(name) {
			list = append(list, Setting{Env, name + "=" + values[name], origin})
		}
	}
	return list
}

func (r *Resolved) variable(name string) string {
	for _, pair := range slices.Backward(r.Command.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// extendPath puts the folders that the run's PATH lacks at its front. Programs
// in the cache come from earlier runs, so they go last.
func (r *Resolved) extendPath(folders []string, cache, origin string) error {
	path := cmp.Or(r.variable("PATH"), basePath)
	extended := filepath.SplitList(path)
	for _, folder := range folders {
		switch {
		case folder == "" || slices.Contains(extended, folder):
		case toolchain.Within(folder, cache):
			extended = append(extended, folder)
		default:
			extended = slices.Insert(extended, 0, folder)
		}
	}
	if joined := strings.Join(extended, string(filepath.ListSeparator)); joined != path {
		return r.apply([]Setting{{Env, "PATH=" + joined, origin}})
	}
	return nil
}

// dropHome takes back what the kits put in the scratch folder, and the variables that name it.
func (r *Resolved) dropHome() {
	r.Command.Policy.HomeFiles = r.ownFiles
	r.Command.Env = slices.DeleteFunc(r.Command.Env, func(pair string) bool { return strings.Contains(pair, tree.InHome("")) })
}
