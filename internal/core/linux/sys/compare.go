//go:build linux && (amd64 || arm64)

package sys

import "golang.org/x/sys/unix"

// ShareDescriptors reports whether two threads are known to have one table of descriptors.
func ShareDescriptors(a, b int) bool {
	const compareFiles = 2
	order, _, errno := unix.RawSyscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), compareFiles, 0, 0, 0)
	return errno == 0 && order == 0
}
