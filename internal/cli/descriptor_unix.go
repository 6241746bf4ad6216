//go:build unix

package cli

import "golang.org/x/sys/unix"

// isInherited relies on Go opening every descriptor of its own with close-on-exec.
func isInherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}
