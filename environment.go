package confine

import (
	"runtime"
	"slices"
	"strings"
)

// environment merges the caller's pairs over the base. The last value of a name wins.
func environment(root, home string, pairs []string) []string {
	lang := "LANG=C.UTF-8"
	if runtime.GOOS == "darwin" {
		lang = "LANG=C"
	}
	env := []string{"PATH=/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin", lang, "ROOT=" + root, "HOME=" + home, "TMPDIR=" + home}
	for _, pair := range pairs {
		prefix := pair[:strings.IndexByte(pair, '=')+1]
		if at := slices.IndexFunc(env, func(set string) bool { return strings.HasPrefix(set, prefix) }); at >= 0 {
			env[at] = pair
		} else {
			env = append(env, pair)
		}
	}
	return env
}
