//go:build unix

package startup

import "golang.org/x/sys/unix"

// stampOf includes the change time, which a command cannot set back. It does not follow a link.
func stampOf(name string) (stamp, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return stamp{}, err
	}
	s := stamp{mode: uint32(stat.Mode), inode: stat.Ino, size: stat.Size, changed: stat.Ctim.Nano()} //nolint:unconvert,nolintlint // It has 16 bits on macOS.
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.kind = regular
	case unix.S_IFDIR:
		s.kind = folder
	case unix.S_IFLNK:
		s.kind = link
	}
	return s, nil
}
