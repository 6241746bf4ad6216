package datadir

import "fmt"

// spareFiles is the number of free inodes under which a disk counts as full.
const spareFiles = 32

// CheckRoom fails unless the disk under path can take size more bytes, and a few more files.
func CheckRoom(path string, size int64) error {
	bytes, files, err := free(path)
	switch {
	case err != nil:
		return fmt.Errorf("measure the disk under %q: %w", path, err)
	case bytes < uint64(size):
		return fmt.Errorf("no space on the disk under %q: %d KiB are free, and %d are needed", path, bytes>>10, size>>10)
	case files < spareFiles:
		return fmt.Errorf("no space on the disk under %q: %d inodes are free, and %d are needed", path, files, spareFiles)
	}
	return nil
}
