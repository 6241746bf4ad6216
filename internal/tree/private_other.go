//go:build !unix

package tree

import "io/fs"

func isPrivate(fs.FileInfo) bool { return false }
