package secret

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/confine/confine/internal/core/plan"
)

const installBoth = `install confine and confined, of one version, in one folder outside the root; a Go program can import _ "github.com/confine/confine/secrets" instead`

// Program returns the executable that holds the proxy: this one, or else the
// confined beside it. PATH is not searched, as runs can write some of its folders.
func Program(writable func(path string) bool) (string, *plan.Failure) {
	if Linked {
		return "/proc/self/exe", nil
	}
	self, err := os.Executable()
	var path string
	if err == nil {
		path, err = beside(self, writable)
	}
	if err != nil {
		return "", plan.Fail(plan.Unavailable, "--secret and --allow-http need the confined program: %v", err).WithHint(installBoth)
	}
	return path, nil
}

func beside(self string, writable func(path string) bool) (string, error) {
	path := filepath.Join(filepath.Dir(self), "confined")
	own, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return "", fmt.Errorf("there is none at %q", path)
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%q is not a regular file", path)
	case writable(path):
		return "", fmt.Errorf("the run could replace %q", path)
	case info.Mode()&0o002 != 0 || owner(info) != owner(own) && owner(info) != 0:
		return "", fmt.Errorf("another user could have written %q", path)
	}
	return path, nil
}
