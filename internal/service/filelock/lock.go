// Package filelock takes locks that end with the process that holds them.
package filelock

import (
	"fmt"
	"os"
)

// Try creates the file at path and locks it. It returns nil if the lock is
// taken. Closing the file lets the lock go.
func Try(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	locked, err := try(file)
	if locked {
		return file, nil
	}
	_ = file.Close() // Nothing was written.
	if err != nil {
		return nil, fmt.Errorf("lock %q: %w", path, err)
	}
	return nil, nil
}
