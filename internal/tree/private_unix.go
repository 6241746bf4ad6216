//go:build unix

package tree

import (
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// isPrivate reports whether the caller is root, and the mode of another user's
// file or folder would keep it out but for its capabilities. The kernel refuses
// every other caller by itself.
func isPrivate(info fs.FileInfo) bool {
	var need fs.FileMode
	switch info.Mode().Type() {
	case fs.ModeDir:
		need = 0o5
	case 0:
		need = 0o4
	}
	stat := info.Sys().(*syscall.Stat_t)
	if stat.Uid == 0 || os.Geteuid() != 0 {
		return false
	}
	groups, _ := os.Getgroups() // Without them, root is treated as any stranger is.
	if slices.Contains(append(groups, os.Getegid()), int(stat.Gid)) {
		need <<= 3
	}
	return info.Mode()&need != need
}
