//go:build unix

package resolve

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

func inspect(name string, uid int) node {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return node{refused: errors.Is(err, unix.EACCES)}
	}
	n := node{kind: plan.File, rights: right(stat.Mode) & 7, owned: int(stat.Uid) == uid, shared: stat.Nlink > 1}
	if n.owned {
		n.rights = right(stat.Mode) >> 6 & 7
	} else if uid == 0 && inGroup(int(stat.Gid)) {
		n.rights = right(stat.Mode) >> 3 & 7
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		n.kind = plan.Folder
	case unix.S_IFLNK:
		n.kind = plan.Link
	case unix.S_IFSOCK:
		n.kind = plan.Socket
	case unix.S_IFCHR, unix.S_IFBLK:
		n.kind = plan.Device
	case unix.S_IFIFO:
		n.kind = plan.Pipe
	}
	return n
}

// absent reports whether the last element of name, or a folder on the way to it, does not exist.
func absent(name string) bool {
	var stat unix.Stat_t
	return errors.Is(unix.Lstat(name, &stat), unix.ENOENT)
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
