//go:build !unix

package resolve

import (
	"errors"
	"os"
)

// No backend exists here, so no path is ever found usable.

func inspect(string, int) node            { return node{} }
func absent(string) bool                  { return true }
func accessible(string, right) bool       { return false }
func openFolder(string) (*os.File, error) { return nil, errors.ErrUnsupported }
func openFile(string) (*os.File, error)   { return nil, errors.ErrUnsupported }
