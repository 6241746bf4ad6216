//go:build unix

package backend

import (
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

func rightsByMode(info fs.FileInfo, uid int) right {
	stat, _ := info.Sys().(*syscall.Stat_t)
	mode := right(info.Mode().Perm())
	switch {
	case stat == nil:
		return 0
	case int(stat.Uid) == uid:
		return mode >> 6
	case uid == 0 && inGroup(int(stat.Gid)):
		return mode >> 3 & 7
	default:
		return mode & 7
	}
}

func inGroup(gid int) bool {
	groups, _ := os.Getgroups() // Without them, only the primary group counts.
	return gid == os.Getegid() || slices.Contains(groups, gid)
}

func accessible(name string, want right) bool { return unix.Access(name, uint32(want)) == nil }

func openFolder(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

// openFile neither follows a link nor waits for a FIFO.
func openFile(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

// stampOf includes the change time, which a command cannot set back.
func stampOf(name string) (stamp, bool) {
	var stat unix.Stat_t
	err := unix.Lstat(name, &stat)
	return stamp{stat.Ino, stat.Size, stat.Ctim.Nano()}, err == nil
}
