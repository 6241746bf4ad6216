//go:build unix && !linux

package supervise

import (
	"errors"
	"io"
	"os"
)

const bytesInPipe = 0x4004667f // FIONREAD

// Only Linux can resize a pipe, or move and lend its pages.

func (*output) widen(int)        {}
func (*output) splice(int) error { return errors.ErrUnsupported }
func (*input) lend() bool        { return true }

func sealedCopy(io.Reader, os.FileInfo) (*os.File, error) { return nil, errors.ErrUnsupported }

// Only Linux passes descriptors.

func isControlSocket(int) bool    { return false }
func isStandardTerminal(int) bool { return false }
