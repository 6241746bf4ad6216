package doctor

import "golang.org/x/sys/unix"

// askKernel makes calls with arguments that the kernel rejects before it looks
// at privilege. They do nothing, and any other answer comes from a filter.
func (f *Facts) askKernel() {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno == 0 {
		f.LandlockABI = int(abi)
	}
	f.LandlockOff = errno == unix.EOPNOTSUPP
	if !f.Filtered {
		return
	}
	// A filter may answer ENOSYS, but then so does a kernel built without Landlock.
	if errno == unix.EPERM || errno == unix.EACCES {
		f.FilteredCalls = append(f.FilteredCalls, callLandlock)
	}
	const invalid = ^uintptr(0)
	for _, call := range []struct {
		name          string
		number, first uintptr
		answer        unix.Errno
	}{
		{callClone, unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_FS, unix.EINVAL},
		{callMountSetattr, unix.SYS_MOUNT_SETATTR, invalid, unix.EINVAL},
		{callPtrace, unix.SYS_PTRACE, unix.PTRACE_CONT, unix.ESRCH},
		{callBorrow, unix.SYS_PIDFD_GETFD, invalid, unix.EBADF},
		{callOpen, unix.SYS_OPENAT2, invalid, unix.EINVAL},
	} {
		if _, _, errno := unix.RawSyscall6(call.number, call.first, 0, 0, 0, 0, 0); errno != call.answer {
			f.FilteredCalls = append(f.FilteredCalls, call.name)
		}
	}
}
