package resolve

import "golang.org/x/sys/unix"

// isOpaque reports whether a folder of overlayfs's upper layer covers the one below.
func isOpaque(folder string) bool {
	var value [1]byte
	size, err := unix.Lgetxattr(folder, "user.overlay.opaque", value[:])
	return err == nil && size == 1 && value[0] == 'y'
}
