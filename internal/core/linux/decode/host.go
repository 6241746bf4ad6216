//go:build linux && (amd64 || arm64)

package decode

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Lstat describes a path of the host's, however long it is.
func Lstat(name string) (stat unix.Statx_t, found bool) {
	name, release := Shorten(name)
	defer release()
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &stat)
	return stat, err == nil
}

// Exists reports whether the host has a path.
func Exists(name string) bool {
	_, found := Lstat(name)
	return found
}

// Can reports whether the calling thread has the rights in mode to a path of the host's.
func Can(name string, mode uint32) bool {
	name, release := Shorten(name)
	defer release()
	err := unix.Faccessat2(unix.AT_FDCWD, name, mode, unix.AT_EACCESS)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		err = unix.Access(name, mode) // A container's filter may be older than the call. This one errs towards a denial for root.
	}
	return err == nil
}
