package resolve

import (
	"path"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// spelling returns the kernel's name for a path that has no link above its last
// element. What the kernel cannot name is taken as written.
func spelling(name string) string {
	if name == "/" {
		return name
	}
	if onDisk, known := kernelName(name); known {
		return onDisk
	}
	return path.Join(spelling(path.Dir(name)), path.Base(name))
}

func kernelName(name string) (string, bool) {
	var stat unix.Stat_t
	err := unix.Lstat(name, &stat)
	// Opening a device or a FIFO has effects, and a file with two names may answer with the other.
	kind := stat.Mode & unix.S_IFMT
	if err != nil || kind != unix.S_IFDIR && (kind != unix.S_IFREG && kind != unix.S_IFLNK || stat.Nlink > 1) {
		return "", false
	}
	fd, err := unix.Open(name, unix.O_EVTONLY|unix.O_SYMLINK|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	defer unix.Close(fd)
	buffer := new([unix.PathMax]byte)
	var pinner runtime.Pinner // The call takes the buffer as a number.
	pinner.Pin(buffer)
	defer pinner.Unpin()
	_, err = unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buffer))))
	return unix.ByteSliceToString(buffer[:]), err == nil
}
