package toolchain

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func (s Site) npmUserConfig() string {
	return cmp.Or(os.Getenv("npm_config_userconfig"), os.Getenv("NPM_CONFIG_USERCONFIG"), s.home(".npmrc"))
}

// addNpmConfig writes the run's .npmrc, which pnpm and Yarn 1 read too, and returns the caller's settings.
func (s Site) addNpmConfig(kit *Kit, bin string) map[string]string {
	// The run reads the usual global file for itself.
	if node, err := filepath.EvalSymlinks(join(bin, "node")); err == nil && s.Paths.Unchanged(join(bin, "node")) {
		s.grantNpmAuthority(kit, s.readConfig(join(node, "../../etc/npmrc")))
	}
	s.grantNpmAuthority(kit, s.readConfig("/etc/npmrc"))
	global := cmp.Or(os.Getenv("npm_config_globalconfig"), os.Getenv("NPM_CONFIG_GLOBALCONFIG"))
	text := s.readConfig(global) + "\n" + s.readConfig(s.npmUserConfig())
	saved := assignments(text)
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		key, isNpm := strings.CutPrefix(strings.ToLower(name), "npm_config_")
		if isNpm && value != "" && (key == "cache" || key == "cafile" || isRegistryKey(key)) {
			saved[key] = value
		}
	}

	// Each of these three would call the registry on a run that needs no network.
	own := [][2]string{{"update-notifier", "false"}, {"audit", "false"}, {"fund", "false"}}
	if s.Offline {
		own = append(own, [2]string{"fetch-retries", "0"}) // npm would wait over a minute to be refused again.
	}
	if s.reopened()[".npmrc"] == "" {
		for _, setting := range own {
			kit.HomeFiles[".npmrc"] += setting[0] + "=" + setting[1] + "\n"
		}
		kit.HomeFiles[".npmrc"] += s.publicNpmSettings(text, saved)
		return saved
	}

	// The file is the caller's own. A variable outranks it, and the project's too.
	project := assignments(s.readProjectFile(".npmrc", maxConfig))
	for _, setting := range own {
		if key := setting[0]; saved[key] == "" && project[key] == "" {
			kit.set("npm_config_"+strings.ReplaceAll(key, "-", "_"), setting[1])
		}
	}
	if project["cafile"] == "" {
		kit.set("npm_config_cafile", s.authorities(s.npmPath(saved["cafile"])))
	}
	s.grantNpmAuthority(kit, text)
	kit.set("npm_config_registry", publicURL(cmp.Or(os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY"))))
	return saved
}

// grantNpmAuthority grants the cafile of an .npmrc that the run reads as it is.
// npm opens the file that each of its sources names, even one that is outranked.
func (s Site) grantNpmAuthority(kit *Kit, text string) {
	if path := s.npmPath(assignments(text)["cafile"]); !s.ofSystem(path) && s.onlyCertificates(path) {
		kit.Read = append(kit.Read, path)
	}
}

func isRegistryKey(key string) bool {
	return key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
}

// publicNpmSettings returns the registries and their authorities, as lines of an .npmrc.
func (s Site) publicNpmSettings(text string, saved map[string]string) string {
	var out strings.Builder
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		value := ""
		switch {
		case isRegistryKey(key):
			value = publicURL(saved[key])
		case key == "cafile", strings.HasPrefix(key, "//") && strings.HasSuffix(key, ":cafile"):
			value = s.authorities(s.npmPath(saved[key]))
		}
		if value != "" {
			out.WriteString(key + "=" + value + "\n")
		}
	}
	// An authority can also stand in the file, with \n for its line ends.
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); key != "ca" && key != "ca[]" {
			continue
		}
		if bundle := publicBlocks(strings.NewReplacer(`\n`, "\n", `\r`, "", `"`, "").Replace(strings.TrimSpace(value))); bundle != "" {
			out.WriteString(key + `="` + strings.ReplaceAll(bundle, "\n", `\n`) + "\"\n")
		}
	}
	return out.String()
}

// npmPath reads a path as npm and Yarn do.
func (s Site) npmPath(value string) string {
	return s.expandHome(strings.Trim(value, `"' `))
}

// pnpmConfig returns pnpm's own settings for the run.
func (s Site) pnpmConfig() string {
	text := s.readConfig(join(s.configHome(), "pnpm/rc"))
	config := s.publicNpmSettings(text, assignments(text))
	if s.Cache != "" {
		// Older releases of pnpm also read this from npm's settings, where npm warns of it.
		config += "store-dir=" + join(s.Cache, "pnpm") + "\nupdate-notifier=false\n"
	}
	return config
}
