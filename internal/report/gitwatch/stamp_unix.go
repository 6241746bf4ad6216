//go:build unix

package gitwatch

import (
	"golang.org/x/sys/unix"
)

// stampOf includes the change time, which a command cannot set back.
func stampOf(name string) (stamp, bool) {
	var stat unix.Stat_t
	err := unix.Lstat(name, &stat)
	return stamp{stat.Ino, stat.Size, stat.Ctim.Nano()}, err == nil
}
