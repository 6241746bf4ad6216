//go:build !linux && !darwin

package overlay

import (
	"errors"
	"io/fs"
	"os"
)

// These systems have no backend, so they have no overlays, and lock refuses every folder.

func lock(*os.File) error                     { return errors.ErrUnsupported }
func factsOf(fs.FileInfo) facts               { return facts{uid: os.Geteuid()} }
func isOpaque(*os.Root, string) (bool, error) { return false, errors.ErrUnsupported }
func keepsAttributes(*os.File) bool           { return false }
func freeSpace(string) (int64, bool)          { return 0, false }
func canWriteIn(string) bool                  { return false }
