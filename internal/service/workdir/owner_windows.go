package workdir

import "io/fs"

// mineAlone has nothing to check: each user has a temporary folder of their
// own, and no backend runs a job here.
func mineAlone(fs.FileInfo) bool { return true }
