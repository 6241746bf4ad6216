package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
)

func (s Site) python() Kit {
	pyenv := s.existing(cmp.Or(os.Getenv("PYENV_ROOT"), s.home(".pyenv")))
	bin := s.program("python3", join(pyenv, "shims"))
	userbase := cmp.Or(os.Getenv("PYTHONUSERBASE"), s.home(".local"))
	if s.existing(join(userbase, "lib")) == "" {
		userbase = ""
	}
	wheels := s.existing(join(cmp.Or(os.Getenv("PIP_CACHE_DIR"), inUserDir(os.UserCacheDir, "pip")), "wheels"))

	// The version check would call the index on a run that needs no network.
	config := "[global]\ndisable-pip-version-check = true\n"
	if index := s.pipIndex(); index != "" {
		config += "index-url = " + index + "\n"
	}
	return Kit{
		Values: map[string]string{
			"install":       s.install(bin, "python3"),
			"pyenv":         pyenv,
			"pyenv-version": os.Getenv("PYENV_VERSION"),
			"userbase":      userbase,
			"wheels":        wheels,
		},
		Bin:       []string{bin, join(s.Cache, "user/bin")},
		HomeFiles: map[string]string{".pip/pip.conf": config},
		Seed: func(cache *os.Root) {
			linkFiles(cache, "pip/wheels", wheels)
			// Python has one folder of user packages, so the project's names the caller's.
			for _, version := range entries(join(userbase, "lib")) {
				packages := filepath.Join("lib", version, "site-packages")
				if theirs := s.existing(join(userbase, packages)); theirs != "" {
					create(cache, filepath.Join("user", packages, "confine-caller.pth"), theirs+"\n")
				}
			}
		},
	}
}

func (s Site) pipIndex() string {
	index := os.Getenv("PIP_INDEX_URL")
	for _, path := range []string{inUserDir(os.UserConfigDir, "pip/pip.conf"), s.home(".pip/pip.conf")} {
		index = cmp.Or(index, assignments(readConfig(path))["index-url"])
	}
	return publicURL(index)
}
