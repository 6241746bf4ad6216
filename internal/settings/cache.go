package settings

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/confine/confine/internal/toolchain"
)

// cacheLayout is the version of the layout of the cache folders.
const cacheLayout = "v1"

// cacheFolder returns the folder in which one preset keeps one project's
// cache, and makes it unless dry is set.
func cacheFolder(site toolchain.Site, preset string, dry bool) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		if site.Home == "" {
			return "", errors.New("the home folder is not known")
		}
		base = filepath.Join(site.Home, ".cache")
	}
	digest := sha256.Sum256([]byte(site.Root))
	project := fmt.Sprintf("%.32s-%x", filepath.Base(site.Root), digest[:12])
	dir := filepath.Join(RealPath(base), "confine", cacheLayout, project, preset)
	if toolchain.Within(dir, site.Root) || toolchain.Within(base, site.Root) {
		return "", fmt.Errorf("%q is inside the root", base)
	}
	// The folder becomes a write grant, and a grant follows links.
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
