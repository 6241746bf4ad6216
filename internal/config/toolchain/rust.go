package toolchain

import (
	"cmp"
	"os"
)

func (s Site) rust(kit *Kit) {
	cargo := s.existing(cmp.Or(os.Getenv("CARGO_HOME"), s.home(".cargo")))
	config := cmp.Or(s.existing(join(cargo, "config")), s.existing(join(cargo, "config.toml")))
	bin := s.program("cargo", join(cargo, "bin"))
	install := s.install(bin, "cargo")
	if install == cargo {
		install = "" // Cargo's home is granted in parts.
	}
	retries := ""
	if s.Offline && s.Cache != "" {
		retries = "0"
	}
	s.addCargoSettings(kit, config)
	kit.Values = map[string]string{
		"install":   install,
		"cargo":     cargo,
		"config":    config,
		"rustup":    s.existing(cmp.Or(os.Getenv("RUSTUP_HOME"), s.home(".rustup"))),
		"retries":   retries,
		"toolchain": os.Getenv("RUSTUP_TOOLCHAIN"),
	}
	kit.Bin = []string{bin}
	kit.Seed = func(cache *os.Root) {
		s.linkCargoFiles(cache, cargo, config)
		linkFiles(cache, "cargo/registry/index", s.existing(join(cargo, "registry/index")))
		linkFiles(cache, "cargo/registry/cache", s.existing(join(cargo, "registry/cache")))
		linkEntries(cache, "cargo/git/db", s.existing(join(cargo, "git/db")))
	}
}
