//go:build linux || darwin

package tree

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// nextExtent returns the first stretch of data at or after from. A file system
// that cannot tell has no holes.
func nextExtent(file *os.File, from, size int64) (start, end int64) {
	start, err := file.Seek(from, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, size
	}
	if err != nil {
		return from, size
	}
	end, err = file.Seek(start, unix.SEEK_HOLE)
	if err != nil || end <= start {
		return start, size
	}
	return start, min(end, size)
}
