//go:build !(linux && (amd64 || arm64))

package supervise

import (
	"errors"
	"os"
)

type sessionLink struct{}

// NewTerminal fails, as no session opens here.
func (sessionLink) NewTerminal() (master, slave *os.File, err error) {
	return nil, nil, errors.ErrUnsupported
}
