//go:build !unix

package startup

import "io/fs"

func stampOf(string) (stamp, error) { return stamp{}, fs.ErrNotExist }
