//go:build unix

package datadir

import (
	"math"

	"golang.org/x/sys/unix"
)

func free(path string) (bytes, files uint64, err error) {
	var disk unix.Statfs_t
	err = unix.Statfs(path, &disk)
	bytes, files = disk.Bavail*uint64(disk.Bsize), disk.Ffree
	// A file system without a fixed number of blocks or inodes reports none.
	if disk.Blocks == 0 {
		bytes = math.MaxUint64
	}
	if disk.Files == 0 {
		files = math.MaxUint64
	}
	return bytes, files, err
}
