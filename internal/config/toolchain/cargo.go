package toolchain

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// addCargoSettings passes on the registries that variables name, and the
// authority in the caller's config, which cargo reads for itself.
func (s Site) addCargoSettings(kit *Kit, config string) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
			kit.set(name, publicURL(value))
		}
	}
	path := cargoAuthority(s.readConfig(config))
	if path == "" || cargoAuthority(s.readProjectFile(".cargo/config.toml", maxConfig)) != "" {
		return
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(config, "../..", path)
	}
	kit.set("CARGO_HTTP_CAINFO", s.authorities(path))
}

func cargoAuthority(text string) string {
	if !strings.Contains(text, "cainfo") {
		return ""
	}
	var config struct{ HTTP struct{ CAInfo string } }
	_ = toml.Unmarshal([]byte(text), &config) // Cargo reports a broken file.
	return config.HTTP.CAInfo
}

// linkCargoFiles gives the project's cargo home the caller's config and reopened
// tokens. Cargo also reads .cargo in each folder above the project, and a list
// that it reads twice is doubled, so a config that it finds there is not linked.
func (s Site) linkCargoFiles(cache *os.Root, cargo, config string) {
	for dir := s.Root; dir != filepath.Dir(dir); {
		if dir = filepath.Dir(dir); sameName(join(dir, ".cargo"), cargo) {
			config = ""
		}
	}
	relink(cache, "cargo/config.toml", config)
	for _, name := range []string{"credentials", "credentials.toml"} {
		target := ""
		for _, path := range s.Read {
			if sameName(path, join(cargo, name)) {
				target = path
			}
		}
		relink(cache, "cargo/"+name, target)
	}
}

// relink makes the link name lead to target, or removes it if there is none. A file of that name stays.
func relink(cache *os.Root, name, target string) {
	if old, err := cache.Readlink(name); err == nil && old != target {
		_ = cache.Remove(name) // Cargo reports what it then cannot read.
	}
	if target != "" {
		link(cache, name, target)
	}
}
