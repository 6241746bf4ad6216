package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
)

// noRehash is a pyenv hook. After each install pyenv's pip rewrites the caller's
// shims, and fails the install if it cannot.
const noRehash = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n"

func (s Site) python(kit *Kit) {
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

	s.addPipConfig(kit)
	for _, name := range []string{"UV_DEFAULT_INDEX", "UV_INDEX_URL"} {
		kit.set(name, publicURL(os.Getenv(name)))
	}
	kit.Values = map[string]string{
		"install":       s.install(bin, "python3"),
		"pyenv":         pyenv,
		"pyenv-version": os.Getenv("PYENV_VERSION"),
		"pyenv-hooks":   hooks,
		"userbase":      userbase,
		"wheels":        wheels,
	}
	kit.Bin = []string{bin, join(s.Cache, "user/bin")}
	kit.Seed = func(cache *os.Root) {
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
	}
}
