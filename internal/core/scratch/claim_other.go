//go:build !unix

package scratch

import (
	"errors"
	"os"
)

const folderOnly = 0

func claim(string) (*os.File, error) { return nil, errors.ErrUnsupported }
