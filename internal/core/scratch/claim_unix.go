//go:build unix

package scratch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/filelock"
)

// folderOnly keeps an open from waiting on a FIFO.
const folderOnly = unix.O_DIRECTORY

// claim locks a folder of the caller's own.
func claim(path string) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil, errTaken
	} else if err != nil {
		return nil, err
	}
	folder := os.NewFile(uintptr(fd), path)
	var held, named unix.Stat_t
	err = filelock.Lock(folder)
	switch {
	case errors.Is(err, filelock.ErrHeld):
		err = errTaken
	case err != nil:
	case unix.Fstat(fd, &held) != nil, unix.Lstat(path, &named) != nil, held.Ino != named.Ino:
		err = errTaken
	case int(held.Uid) != os.Geteuid():
		err = os.ErrPermission
	default:
		return folder, nil
	}
	folder.Close()
	return nil, err
}
