//go:build !linux

package replica

import (
	"context"
	"errors"
	"io/fs"
)

// There is no overlayfs here, and no copy serves twice, as a process can outlive its run.

type record struct{}

func (*Copy) record(context.Context) (*record, error)  { return nil, errors.ErrUnsupported }
func (*Copy) mend(context.Context) error               { return errors.ErrUnsupported }
func datesMappedWrites(string) bool                    { return false }
func holdsLayers(string) bool                          { return false }
func survey(context.Context, string) ([]string, error) { return nil, errors.ErrUnsupported }
func isWhiteout(fs.FileInfo) bool                      { return false }
func makeWhiteout(string) error                        { return errors.ErrUnsupported }
func isOpaque(string) bool                             { return false }
