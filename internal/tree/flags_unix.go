//go:build unix

package tree

import "syscall"

const (
	nonblocking = syscall.O_NONBLOCK
	folderOnly  = syscall.O_DIRECTORY
)
