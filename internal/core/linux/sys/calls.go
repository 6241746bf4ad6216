//go:build linux && (amd64 || arm64)

package sys

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LandlockABI returns the kernel's Landlock version.
func LandlockABI() (int, error) {
	abi, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, errno
	}
	return int(abi), nil
}

// ShedCapabilities leaves the calling thread, which must be locked, with no power
// over files beyond its user's, until it calls regain. It keeps the power to trace.
func ShedCapabilities() (regain func() error, err error) {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return nil, os.NewSyscallError("capget", err)
	}
	shed := held
	shed[0].Effective &= 1 << unix.CAP_SYS_PTRACE
	shed[1].Effective = 0
	return func() error { return unix.Capset(&header, &held[0]) }, os.NewSyscallError("capset", unix.Capset(&header, &shed[0]))
}

// WithoutCapabilities runs do on the calling thread, which must be locked, with no capability in effect.
func WithoutCapabilities(do func()) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	none := held
	none[0].Effective, none[1].Effective = 0, 0
	if err := unix.Capset(&header, &none[0]); err != nil {
		return os.NewSyscallError("capset", err)
	}
	do()
	return os.NewSyscallError("capset", unix.Capset(&header, &held[0]))
}

// ReadProc reads a file of /proc that the kernel gives whole to a large enough read.
func ReadProc(folder int, name string) ([]byte, error) {
	fd, err := unix.Openat(folder, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for size := 2048; ; size *= 4 {
		text := make([]byte, size)
		if n, err := unix.Pread(fd, text, 0); n < size {
			return text[:max(n, 0)], err
		}
	}
}

// Connect connects a socket to an address in the kernel's own format.
func Connect(fd int, address []byte) error {
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(address))), uintptr(len(address)))
	return errorOf(errno)
}

// Ioctl makes a request whose argument points to data.
func Ioctl(fd int, request uint32, data []byte) error {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(request), uintptr(unsafe.Pointer(unsafe.SliceData(data))))
	return errorOf(errno)
}

// SetFileAttr is file_setattr.
func SetFileAttr(path string, attr []byte) error {
	name, err := unix.BytePtrFromString(path)
	if err != nil {
		return err
	}
	cwd := unix.AT_FDCWD
	_, _, errno := unix.Syscall6(unix.SYS_FILE_SETATTR, uintptr(cwd), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(unsafe.SliceData(attr))), uintptr(len(attr)), 0, 0)
	return errorOf(errno)
}

// ShareMemory reports whether two processes are known to have one address space.
func ShareMemory(a, b int) bool {
	const compareVM = 1
	order, _, errno := unix.RawSyscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), compareVM, 0, 0, 0)
	return errno == 0 && order == 0
}

// KernelAtLeast reports whether the kernel is known to be of a version or later.
func KernelAtLeast(major, minor int) bool {
	var name unix.Utsname
	var have [2]int
	if unix.Uname(&name) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &have[0], &have[1])
	return err == nil && (have[0] > major || have[0] == major && have[1] >= minor)
}

// Numbers makes a system call whose arguments are all numbers.
func Numbers(nr int64, a, b, c uint64) (int64, error) {
	result, _, errno := unix.Syscall(uintptr(nr), uintptr(a), uintptr(b), uintptr(c))
	return int64(result), errorOf(errno)
}

// KillChild kills and reaps a child of this process that has not been reaped.
func KillChild(pid int) {
	_ = unix.Kill(pid, unix.SIGKILL) // It cannot fail for such a child.
	for {
		if _, err := unix.Wait4(pid, nil, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
