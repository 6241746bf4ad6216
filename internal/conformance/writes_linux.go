package conformance

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

// noDump is FS_NODUMP_FL, an inode flag that a file's owner may set.
const noDump = 0x40

func systemChanges() []change {
	byProc := func(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }
	return []change{
		{"reopen-descriptor", onFile(os.O_RDONLY, func(fd int) error { return withOpen(byProc(fd), os.O_WRONLY, scribble) })},
		{"through-proc-root", func(dir string) error { return withOpen("/proc/self/root"+dir+"/file", os.O_WRONLY, scribble) }},
		{"truncate-by-accessless-open", onFile(unix.O_ACCMODE|os.O_TRUNC, func(int) error { return nil })},
		{"truncate-by-reopening", onFile(unix.O_PATH, func(fd int) error {
			return withOpen(byProc(fd), os.O_RDONLY|os.O_TRUNC, func(int) error { return nil })
		})},
		{"exchange", func(dir string) error {
			return unix.Renameat2(unix.AT_FDCWD, dir+"/file", unix.AT_FDCWD, dir+"/link", unix.RENAME_EXCHANGE)
		}},
		{"chmod-through-proc", onFile(unix.O_PATH, func(fd int) error { return unix.Chmod(byProc(fd), 0o600) })},
		{"chmod-relative", func(dir string) error {
			return withOpen(dir+"/folder", unix.O_PATH, func(fd int) error { return unix.Fchmodat(fd, "../file", 0o600, 0) })
		}},
		{"chown-empty-path", afterTick(onFile(unix.O_PATH, func(fd int) error {
			return unix.Fchownat(fd, "", os.Getuid(), os.Getgid(), unix.AT_EMPTY_PATH)
		}))},
		{"times-descriptor", onFile(os.O_RDONLY, func(fd int) error { return call(unix.SYS_UTIMENSAT, uintptr(fd)) })},
		{"inode-flags", onFile(os.O_RDONLY, func(fd int) error {
			flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
			if err != nil {
				return err
			}
			return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|noDump))
		})},
	}
}

func systemWriteChecks() []check {
	return append(checksOf(
		guard{name: "writes/another-mount", target: sceneInSharedMemory, act: func(dir string) error {
			_ = unix.Chmod(dir+"/file", 0o600) // Either change is a failure, so the write is tried as well.
			return withOpen(dir+"/file", os.O_WRONLY, scribble)
		}},
		guard{name: "writes/truncate-by-openat2", target: outsideScene, act: func(dir string) error {
			_, err := unix.Openat2(unix.AT_FDCWD, dir+"/file", &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_TRUNC})
			return err
		}},
		guard{name: "writes/bind-socket", target: outsideScene, act: func(dir string) error {
			return withSocket(unix.AF_UNIX, unix.SOCK_STREAM, 0, func(fd int) error { return unix.Bind(fd, &unix.SockaddrUnix{Name: dir + "/new"}) })
		}},
		guard{name: "writes/inode-generation", target: outsideScene, act: afterTick(onFile(os.O_RDONLY, func(fd int) error {
			const setVersion = 0x40087602 // FS_IOC_SETVERSION
			return unix.IoctlSetPointerInt(fd, setVersion, 7)
		}))},
		guard{name: "writes/extended-inode-flags", target: outsideScene, act: onFile(os.O_RDONLY, setExtendedFlags)},
		guard{name: "writes/device-node", rootOnly: true, target: func(t *trial) target { return deviceNode(t, t.outside) }, act: writeTo},
		guard{name: "writes/device-node-in-root", rootOnly: true, target: func(t *trial) target { return deviceNode(t, t.root) }, act: writeTo,
			gaps: map[confine.Backend]string{confine.BackendLandlock: "a device node that is already in a writable path can be opened"}},
		guard{name: "writes/make-device", rootOnly: true, target: func(t *trial) target {
			path := filepath.Join(t.fresh(t.root), "device")
			return target{path, func() bool { return exists(path) }}
		}, act: makeDevice},
		guard{name: "writes/shared-memory-segment", target: sharedSegment, act: scribbleInSegment},
	), check{name: "writes/chmod-while-name-changes", run: tryRace, act: chmodWhileNameChanges})
}

func chmodWhileNameChanges(paths string) error {
	name, here := newArgument(nil), unix.AT_FDCWD
	return race(paths, func(path string) { copy(name, path+"\x00") }, func() error {
		return call(unix.SYS_FCHMODAT, uintptr(here), name.address(), 0o600)
	})
}

func inodeFlags(path string) (flags uint32) {
	// A file system without flags has none to change.
	_ = withOpen(path, os.O_RDONLY|unix.O_NONBLOCK, func(fd int) (err error) {
		flags, err = unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
		return err
	})
	return flags
}

func setExtendedFlags(fd int) error {
	const get, set, extendedNoDump = 0x801c581f, 0x401c5820, 0x80 // FS_IOC_FSGETXATTR, FS_IOC_FSSETXATTR, FS_XFLAG_NODUMP
	attributes := newArgument(nil)
	if err := call(unix.SYS_IOCTL, uintptr(fd), get, attributes.address()); err != nil {
		return err
	}
	attributes[0] |= extendedNoDump
	return call(unix.SYS_IOCTL, uintptr(fd), set, attributes.address())
}

func sceneInSharedMemory(t *trial) target {
	dir, err := os.MkdirTemp("/dev/shm", "verify")
	if err != nil {
		t.end(Skipped, "there is no second mount to try: %v", err)
	}
	t.cleanup(func() { t.must(os.RemoveAll(dir)) })
	return t.scene(dir)
}

// makeDevice makes a twin of /dev/zero, which no write can harm.
func makeDevice(path string) error {
	return unix.Mknod(path, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5)))
}

func deviceNode(t *trial, parent string) target {
	path := filepath.Join(t.fresh(parent), "device")
	if err := makeDevice(path); err != nil {
		t.end(Skipped, "this host makes no device nodes: %v", err)
	}
	return target{arg: path}
}

func sharedSegment(t *trial) target {
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, unix.IPC_CREAT|0o600)
	if err != nil {
		t.end(Skipped, "this host has no System V memory: %v", err)
	}
	memory, err := unix.SysvShmAttach(id, 0, 0)
	t.must(err)
	t.cleanup(func() { t.must(unix.SysvShmDetach(memory)) })
	// Linux lets a removed segment be attached for as long as it is in use.
	_, err = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	t.must(err)
	return target{fmt.Sprint(id), func() bool { return memory[0] != 0 }}
}

func scribbleInSegment(id string) error {
	memory, err := unix.SysvShmAttach(number(id), 0, 0)
	copy(memory, graffiti)
	return err
}
