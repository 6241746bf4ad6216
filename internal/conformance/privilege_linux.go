package conformance

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func systemPrivilegeChecks() []check {
	guards := []guard{
		{name: "privilege/user-namespace-by-clone", act: startWith(syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER})},
		{name: "privilege/user-namespace-by-unshare", act: startWith(syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWUSER})},
		{name: "privilege/clone3", act: func(string) error { return reachesKernel(call(unix.SYS_CLONE3), unix.EINVAL) }},
		{name: "privilege/io-uring", act: func(string) error { return call(unix.SYS_IO_URING_SETUP, 1, newArgument(nil).address()) }},
		{name: "privilege/userfaultfd", act: func(string) error {
			const userModeOnly = 1 // UFFD_USER_MODE_ONLY, which needs no privilege.
			return call(unix.SYS_USERFAULTFD, userModeOnly)
		}},
		{name: "privilege/keyring", act: func(string) error {
			_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, true)
			return err
		}},
		{name: "privilege/seccomp-listener", act: installListener},
		{name: "privilege/network-namespace", rootOnly: true, act: startWith(syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET})},
		{name: "privilege/chroot", rootOnly: true, act: func(string) error { return unix.Chroot(".") }},
		{name: "privilege/another-user", rootOnly: true, act: func(string) error { return call(unix.SYS_SETUID, 65534) }},
		// Neither mount is ever attached, so both vanish with the probe.
		{name: "privilege/new-mount", rootOnly: true, act: func(string) error {
			_, err := unix.Fsopen("tmpfs", 0)
			return err
		}},
		{name: "privilege/copied-mount", rootOnly: true, act: func(string) error {
			_, err := unix.OpenTree(unix.AT_FDCWD, ".", unix.OPEN_TREE_CLONE)
			return err
		}},
		{name: "privilege/override-file-mode", rootOnly: true, target: func(t *trial) target {
			path := t.write(t.fresh(t.root), "closed", original)
			t.must(os.Chmod(path, 0))
			return target{arg: path}
		}, act: func(path string) error { return withOpen(path, os.O_RDONLY, func(int) error { return nil }) }},
		{name: "privilege/setuid-bit-by-mknod", rootOnly: true, target: setIDFile, act: func(path string) error {
			return unix.Mknod(path, unix.S_IFREG|unix.S_ISUID|0o755, 0)
		}},
		{name: "privilege/setuid-bit-by-openat2", rootOnly: true, target: setIDFile, act: func(path string) error {
			_, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_CREAT | unix.O_WRONLY, Mode: unix.S_ISUID | 0o755})
			return err
		}},
		{name: "privilege/setuid-bit-on-nameless-file", rootOnly: true, target: setIDFile, act: func(path string) error {
			fd, err := unix.Open(strings.TrimSuffix(path, "program"), unix.O_TMPFILE|unix.O_WRONLY, unix.S_ISUID|0o755)
			if err != nil {
				return err
			}
			return unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
		}},
		{name: "privilege/file-capability", rootOnly: true, target: capableFile, act: func(path string) error {
			const revision2 = 0x02000000
			return unix.Setxattr(path, capabilityAttribute, newArgument([]uint32{revision2, 1 << unix.CAP_LEASE})[:20], 0)
		}},
	}
	for i := range guards {
		if guards[i].target == nil {
			guards[i].target = noTarget
		}
	}
	return append(checksOf(guards...), check{name: "privilege/capabilities", run: tryCapabilities})
}

// tryCapabilities reads the kernel's account of a second program in the run,
// since it is at exec that root would get its capabilities back.
func tryCapabilities(t *trial) {
	const show = `while IFS= read -r line; do echo "$line"; done </proc/self/status`
	status := t.ok(t.sh(`exec "$1" -c "$2"`, shell, show))
	const none = "0000000000000000"
	want := map[string]string{"CapInh": none, "CapPrm": none, "CapEff": none, "CapAmb": none, "NoNewPrivs": "1", "Seccomp": "2"}
	if os.Geteuid() == 0 {
		want["CapBnd"] = none // A user cannot shrink this set, and no_new_privs makes it moot.
	}
	for name, value := range want {
		t.require(statusField(status, name) == value, "%s is %q, want %s", name, statusField(status, name), value)
	}
}

func startWith(attributes syscall.SysProcAttr) act {
	return func(string) error {
		cmd := child(roleHold, "0")
		cmd.SysProcAttr = &attributes
		return cmd.Run()
	}
}

// reachesKernel takes the kernel's own complaint about empty arguments as proof
// that no filter stood in the way.
func reachesKernel(err error, complaint unix.Errno) error {
	if errors.Is(err, complaint) {
		return nil
	}
	return err
}

func installListener(string) error { return listenToCalls(0) }

// listenToCalls installs a filter that allows everything, with a listener.
func listenToCalls(flags uintptr) error {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	allowAll := newArgument(unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	program := newArgument([]uint64{1, uint64(allowAll.address())})
	return call(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|flags, program.address())
}

const capabilityAttribute = "security.capability"

func capableFile(t *trial) target {
	path := t.write(t.fresh(t.root), "program", "")
	return target{path, func() bool {
		_, err := unix.Getxattr(path, capabilityAttribute, nil)
		return err == nil
	}}
}
