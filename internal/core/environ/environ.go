// Package environ builds a command's environment. Nothing in it comes from the caller's own.
package environ

import (
	"runtime"
	"strings"
)

// Build merges the caller's pairs over the base. The last value of a name wins.
func Build(root, home string, pairs []string) []string {
	lang := "LANG=C.UTF-8"
	if runtime.GOOS == "darwin" {
		lang = "LANG=C"
	}
	base := []string{"PATH=/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin", lang, "ROOT=" + root, "HOME=" + home, "TMPDIR=" + home}
	var env []string
	index := map[string]int{}
	for _, pair := range append(base, pairs...) {
		name, _, _ := strings.Cut(pair, "=")
		if at, set := index[name]; set {
			env[at] = pair
		} else {
			index[name] = len(env)
			env = append(env, pair)
		}
	}
	return env
}
