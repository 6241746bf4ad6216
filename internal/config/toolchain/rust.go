package toolchain

import (
	"cmp"
	"os"
)

func (s Site) rust() Kit {
	cargo := s.existing(cmp.Or(os.Getenv("CARGO_HOME"), s.home(".cargo")))
	config := s.existing(join(cargo, "config.toml"))
	bin := s.program("cargo", join(cargo, "bin"))
	install := s.install(bin, "cargo")
	if install == cargo {
		install = "" // Cargo's home is granted in parts.
	}
	retries := ""
	if s.Offline && s.Cache != "" {
		retries = "0"
	}
	return Kit{
		Values: map[string]string{
			"install":   install,
			"cargo":     cargo,
			"config":    config,
			"rustup":    s.existing(cmp.Or(os.Getenv("RUSTUP_HOME"), s.home(".rustup"))),
			"retries":   retries,
			"toolchain": os.Getenv("RUSTUP_TOOLCHAIN"),
		},
		Bin: []string{bin},
		Seed: func(cache *os.Root) {
			if config != "" {
				link(cache, "cargo/config.toml", config)
			}
			linkFiles(cache, "cargo/registry/index", s.existing(join(cargo, "registry/index")))
			linkFiles(cache, "cargo/registry/cache", s.existing(join(cargo, "registry/cache")))
			linkEntries(cache, "cargo/git/db", s.existing(join(cargo, "git/db")))
		},
	}
}
