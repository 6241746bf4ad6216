//go:build !unix

package scratch

import (
	"errors"
	"os"
)

func claim(string) (*os.File, error) { return nil, errors.ErrUnsupported }
