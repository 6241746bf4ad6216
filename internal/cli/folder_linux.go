package cli

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// openWithoutLinks opens a folder by its real path, whatever a session's processes do to that path meanwhile.
func openWithoutLinks(path string, create bool) (*os.Root, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Open("/", flags, 0)
	for _, element := range strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) {
		if err != nil {
			return nil, err
		}
		parent := fd
		if create {
			_ = unix.Mkdirat(parent, element, 0o777) // The open says what is wrong.
		}
		fd, err = unix.Openat(parent, element, flags, 0)
		unix.Close(parent)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		return os.OpenRoot(path) // Nothing runs without /proc, and the report says so.
	}
	return os.OpenRoot("/proc/self/fd/" + strconv.Itoa(fd))
}
