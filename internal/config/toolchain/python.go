package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
)

// noRehash is a pyenv hook. After each install pyenv's pip rewrites the caller's
// shims, and fails the install if it cannot.
const noRehash = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"

func (s Site) python() Kit {
	pyenv := s.existing(cmp.Or(os.Getenv("PYENV_ROOT"), s.home(".pyenv")))
	bin := s.program("python3", join(pyenv, "shims"))
	if pyenv == "" && filepath.Base(bin) == "shims" && s.existing(join(bin, "../versions")) != "" {
		pyenv = filepath.Dir(bin) // A shim names its own root, so the caller needs no variable.
	}
	userbase := cmp.Or(os.Getenv("PYTHONUSERBASE"), s.home(".local"))
	if s.existing(join(userbase, "lib")) == "" {
		userbase = ""
	}
	wheels := s.existing(join(cmp.Or(os.Getenv("PIP_CACHE_DIR"), inUserDir(os.UserCacheDir, "pip")), "wheels"))

	hooks := ""
	if pyenv != "" {
		hooks = join(s.Cache, "pyenv.d")
	}

	// The version check would call the index on a run that needs no network.
	config := "[global]\ndisable-pip-version-check = true\n"
	if s.Offline {
		config += "retries = 0\n"
	}
	if index := s.pipIndex(); index != "" {
		config += "index-url = " + index + "\n"
	}
	return Kit{
		Values: map[string]string{
			"install":       s.install(bin, "python3"),
			"pyenv":         pyenv,
			"pyenv-version": os.Getenv("PYENV_VERSION"),
			"pyenv-hooks":   hooks,
			"userbase":      userbase,
			"wheels":        wheels,
		},
		Bin:       []string{bin, join(s.Cache, "user/bin")},
		HomeFiles: map[string]string{".pip/pip.conf": config},
		Seed: func(cache *os.Root) {
			linkFiles(cache, "pip/wheels", wheels)
			if hooks != "" {
				create(cache, "pyenv.d/exec/no-rehash.bash", noRehash)
			}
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
		index = cmp.Or(index, assignments(s.readConfig(path))["index-url"])
	}
	return publicURL(index)
}
