//go:build !linux

package tree

import "os"

func reflink(_, _ *os.File) bool { return false }
