//go:build linux

package test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// restrictArg makes the test binary restrict itself like a kind of host, and
// then become the program that follows.
const restrictArg = "-restrict"

type hostKind string

const (
	userNamespacesRefused   hostKind = "user-namespaces-refused"
	userNamespacesPowerless hostKind = "user-namespaces-powerless"
	container               hostKind = "container"
	containerWithoutPtrace  hostKind = "container-without-ptrace"
	docker20                hostKind = "container-of-docker-20"
	olderContainer          hostKind = "older-container"
	containerWithoutOpenat2 hostKind = "container-without-openat2"
	containerWithoutTimes   hostKind = "container-without-times"
	listenerTaken           hostKind = "listener-taken"
	noLandlock              hostKind = "no-landlock"
	maskedProc              hostKind = "masked-proc"
)

// A refusal fails a call, or only those with one of flags in the first argument.
type refusal struct {
	call, flags uint32
	errno       unix.Errno
}

func refuse(errno unix.Errno, calls ...uint32) (refusals []refusal) {
	for _, call := range calls {
		refusals = append(refusals, refusal{call: call, errno: errno})
	}
	return refusals
}

func (kind hostKind) refusals() []refusal {
	const everyNamespace = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	namespaces := func(flags uint32) []refusal {
		return []refusal{{unix.SYS_CLONE, flags, unix.EPERM}, {unix.SYS_UNSHARE, flags, unix.EPERM}, {unix.SYS_CLONE3, 0, unix.ENOSYS}}
	}
	mounts := refuse(unix.EPERM, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_PIVOT_ROOT)
	switch kind {
	case userNamespacesRefused:
		return namespaces(unix.CLONE_NEWUSER)
	case userNamespacesPowerless:
		return append(mounts, refuse(unix.EPERM, unix.SYS_SETHOSTNAME)...)
	case container:
		// Those of the calls that Docker's default profile refuses which a sandbox might use.
		return slices.Concat(namespaces(everyNamespace), mounts, refuse(unix.EPERM,
			unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_SETHOSTNAME, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_PROCESS_MADVISE,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD,
			unix.SYS_IO_URING_SETUP, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT))
	case containerWithoutPtrace:
		return append(container.refusals(), refuse(unix.EPERM, unix.SYS_PTRACE)...)
	case docker20:
		// Docker 20.10 and containerd 1.6 refuse more, and do not know the newest calls.
		return slices.Concat(container.refusals(), refuse(unix.ENOSYS, unix.SYS_FCHMODAT2),
			refuse(unix.EPERM, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_NAME_TO_HANDLE_AT))
	case olderContainer:
		// This breaks the shell's "test -r", with or without a sandbox.
		return append(docker20.refusals(), refuse(unix.EPERM, unix.SYS_FACCESSAT2)...)
	case containerWithoutOpenat2:
		return append(container.refusals(), refuse(unix.EPERM, unix.SYS_OPENAT2)...)
	case containerWithoutTimes:
		return append(container.refusals(), refuse(unix.EPERM, unix.SYS_UTIMENSAT)...)
	case noLandlock:
		return refuse(unix.EOPNOTSUPP, unix.SYS_LANDLOCK_CREATE_RULESET)
	}
	return nil
}

func enterHost(kind hostKind, args []string) {
	runtime.LockOSThread()
	var err error
	if os.Geteuid() == 0 && strings.Contains(string(kind), string(container)) {
		err = keepContainerCapabilities()
	}
	if kind == maskedProc {
		err = maskProcAndLeaveRoot()
	} else if err == nil {
		err = installFilter(kind.refusals())
	}
	if kind == listenerTaken && err == nil {
		err = takeListener()
	}
	if err == nil {
		err = syscall.Exec(args[0], args, os.Environ())
	}
	fmt.Fprintln(os.Stderr, "restrict:", err)
	os.Exit(99)
}

func installFilter(refusals []refusal) error {
	const (
		load, equal, anyBit, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET, unix.BPF_RET
		callNumber, firstArgument   = 0, 16
	)
	var code []unix.SockFilter
	for _, r := range refusals {
		var body []unix.SockFilter
		if r.flags != 0 {
			body = []unix.SockFilter{{Code: load, K: firstArgument}, {Code: anyBit, K: r.flags, Jf: 1}}
		}
		body = append(body, unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(r.errno)})
		code = slices.Concat(code, []unix.SockFilter{{Code: load, K: callNumber}, {Code: equal, K: r.call, Jf: uint8(len(body))}}, body)
	}
	code = append(code, unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ALLOW})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func keepContainerCapabilities() error {
	const dockerDefault uint64 = 0xa80425fb
	for capability := range unix.CAP_LAST_CAP + 1 {
		if dockerDefault&(1<<capability) != 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0); err != nil && err != unix.EINVAL {
			return err
		}
	}
	return nil
}

// maskProcAndLeaveRoot makes its mount in a namespace that ends with the process.
func maskProcAndLeaveRoot() error {
	for _, step := range []func() error{
		func() error { return unix.Unshare(unix.CLONE_NEWNS) },
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return unix.Mount("/dev/null", "/proc/version", "", unix.MS_BIND, "") },
		func() error { return syscall.Setgroups(nil) },
		func() error { return syscall.Setgid(testenv.User) },
		func() error { return syscall.Setuid(testenv.User) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// takeListener holds the one listener that a chain of filters may have, as some container runtimes do.
func takeListener() error {
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	program := unix.SockFprog{Len: 1, Filter: &allow}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	_, err := unix.FcntlInt(fd, unix.F_SETFD, 0)
	return err
}

func TestDenialsAreReadWhereTheListenerIsTaken(t *testing.T) {
	t.Parallel()
	binary := testenv.Binary(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		p, outside := project{T: t, binary: binary, dir: testenv.TempDir(t), backend: backend}, testenv.TempDir(t)
		var res confine.Result
		decode(t, p.on(listenerTaken, "run", "--json", "--backend", string(backend), "--", "sh", "-c", `: >in; chmod 600 in && : >"$0/out"`, outside), &res)
		if !exists(p.dir, "in") || exists(outside, "out") || len(res.Denials) != 1 || res.Denials[0].Target != outside+"/out" {
			t.Errorf("%s, %v, %+v", res.Status, res.Denials, res.Reason)
		}
	})
}
