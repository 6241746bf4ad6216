//go:build !linux && !darwin

package tree

import "os"

func nextExtent(_ *os.File, from, size int64) (start, end int64) { return from, size }
