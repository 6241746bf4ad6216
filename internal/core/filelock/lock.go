// Package filelock takes locks that end with the process that holds them.
package filelock

import (
	"errors"
	"fmt"
	"os"
)

// ErrHeld says that somebody else holds the lock.
var ErrHeld = errors.New("the lock is held")

// Lock locks an open file or folder, without waiting. Closing it lets the lock go.
func Lock(file *os.File) error { return lock(file) }

// Unlock lets the lock go at once. A close does not, while a forked process shares the descriptor.
func Unlock(file *os.File) {
	_ = unlock(file) // The close that follows is the fallback.
}

// Try creates the file at path and locks it. It returns nil if the lock is
// taken. Closing the file lets the lock go.
func Try(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = lock(file)
	if err == nil {
		return file, nil
	}
	_ = file.Close() // Nothing was written.
	if errors.Is(err, ErrHeld) {
		return nil, nil
	}
	return nil, fmt.Errorf("lock %q: %w", path, err)
}
