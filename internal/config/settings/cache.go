package settings

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/confine/confine/internal/config/toolchain"
)

const (
	cacheName = "confine"
	// cacheLayout is the version of the layout of the cache folders.
	cacheLayout = "v1"
	// agentsLayout holds the state of coding agents. That includes logins, so it is a credential store.
	agentsLayout = "agents"
)

// cacheBase returns the caller's cache folder.
func cacheBase() (string, error) {
	if base, err := os.UserCacheDir(); err == nil {
		return base, nil
	}
	home := callerHome()
	if home == "" {
		return "", errors.New("the home folder is not known")
	}
	return filepath.Join(home, ".cache"), nil
}

// cacheFolder returns the folder in which one preset keeps one project's
// cache, and makes it unless dry is set.
func cacheFolder(site toolchain.Site, preset string, dry bool) (string, error) {
	base, err := cacheBase()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(site.Root))
	project := fmt.Sprintf("%.32s-%x", filepath.Base(site.Root), digest[:12])
	dir := filepath.Join(RealPath(base), cacheName, cacheLayout, project, preset)
	if toolchain.Name(preset).IsAgent() {
		// One level, so that hiding the others takes one rule for each.
		dir = filepath.Join(RealPath(base), cacheName, agentsLayout, project+"-"+preset)
	}
	if toolchain.Within(dir, site.Root) || toolchain.Within(base, site.Root) {
		return "", fmt.Errorf("%q is inside the root", base)
	}
	// The folder becomes a write grant, and a grant follows links.
	if !site.Paths.Grantable(base) {
		return "", fmt.Errorf("%q is closed, lies in a credential store, or is named through a link that a run could have made", base)
	}
	if real := RealPath(dir); real != dir {
		return "", fmt.Errorf("%q leads to %q", dir, real)
	}
	if !dry {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return "", err
		}
	}
	return dir, nil
}
