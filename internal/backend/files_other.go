//go:build !unix

package backend

import (
	"errors"
	"io/fs"
	"os"
)

// No backend exists here, so no path is ever found usable.

func rightsByMode(fs.FileInfo, int) right { return 0 }
func accessible(string, right) bool       { return false }
func openFolder(string) (*os.File, error) { return nil, errors.ErrUnsupported }
func openFile(string) (*os.File, error)   { return nil, errors.ErrUnsupported }
func stampOf(string) (stamp, bool)        { return stamp{}, false }
