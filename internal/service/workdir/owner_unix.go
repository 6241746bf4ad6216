//go:build unix

package workdir

import (
	"io/fs"
	"os"
	"syscall"
)

func mineAlone(info fs.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() && info.Mode().Perm()&0o077 == 0
}
