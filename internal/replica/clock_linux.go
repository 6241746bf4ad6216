package replica

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// withProbe calls use with the descriptor of a new file in dir.
func withProbe(dir string, use func(fd int) error) error {
	file, err := os.CreateTemp(dir, "probe-")
	if err != nil {
		return err
	}
	return errors.Join(use(int(file.Fd())), file.Close(), os.Remove(file.Name()))
}

// awaitTick returns once a change in dir's file system gets a later time than
// any so far. Most kernels move that clock only every few milliseconds.
func awaitTick(dir string) error {
	const tries = 30
	return withProbe(dir, func(fd int) error {
		var before, after unix.Stat_t
		if err := unix.Fstat(fd, &before); err != nil {
			return err
		}
		for range tries {
			if err := errors.Join(unix.Fchmod(fd, 0o600), unix.Fstat(fd, &after)); err != nil {
				return err
			}
			if after.Ctim.Nano() > before.Ctim.Nano() {
				return nil
			}
			time.Sleep(time.Millisecond)
		}
		return errors.New("the file system's change times are too coarse")
	})
}

// datesMappedWrites reports whether a write through mmap moves the change time.
// On tmpfs it does not, if the page has been read first.
func datesMappedWrites(dir string) bool {
	return withProbe(dir, func(fd int) error {
		if _, err := unix.Write(fd, []byte{0}); err != nil {
			return err
		}
		var before, after unix.Stat_t
		if err := errors.Join(unix.Fstat(fd, &before), awaitTick(dir)); err != nil {
			return err
		}
		page, err := unix.Mmap(fd, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return err
		}
		if page[0] == 0 {
			page[0] = 1
		}
		if err := errors.Join(unix.Munmap(page), unix.Fstat(fd, &after)); err != nil {
			return err
		}
		if after.Ctim == before.Ctim {
			return errors.ErrUnsupported
		}
		return nil
	}) == nil
}
