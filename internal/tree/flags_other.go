//go:build !unix

package tree

// These systems keep no FIFOs in folders.
const (
	nonblocking = 0
	folderOnly  = 0
)
