//go:build linux || darwin

package overlay

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/filelock"
)

func factsOf(info fs.FileInfo) facts {
	stat := info.Sys().(*syscall.Stat_t)
	return facts{
		inode:     inode{uint64(stat.Dev), stat.Ino}, //nolint:unconvert,nolintlint // The type differs by system.
		uid:       int(stat.Uid),
		gid:       int(stat.Gid),
		links:     uint64(stat.Nlink), //nolint:unconvert,nolintlint // The type differs by system.
		changed:   time.Unix(changeTime(stat).Unix()),
		allocated: stat.Blocks * 512,
		whiteout:  info.Mode()&fs.ModeCharDevice != 0 && stat.Rdev == 0,
	}
}

// isOpaque reports whether overlayfs has marked a folder as replacing the one below it.
func isOpaque(layer *os.Root, name string) (bool, error) {
	dir, err := layer.Open(name)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	value := make([]byte, 8)
	n, err := unix.Fgetxattr(int(dir.Fd()), "user.overlay.opaque", value)
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return false, nil
	}
	return err == nil && string(value[:n]) == "y", err
}

func keepsAttributes(folder *os.File) bool {
	const name = "user.confine"
	return unix.Fsetxattr(int(folder.Fd()), name, []byte("y"), 0) == nil && unix.Fremovexattr(int(folder.Fd()), name) == nil
}

func lock(folder *os.File) error { return filelock.Lock(folder) }

// freeSpace reports false if the file system does not say.
func freeSpace(dir string) (int64, bool) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	return int64(stat.Bavail) * int64(stat.Bsize), true //nolint:unconvert,nolintlint // The type differs by system.
}

func canWriteIn(dir string) bool { return unix.Access(dir, unix.W_OK|unix.X_OK) == nil }
