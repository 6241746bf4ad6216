package conformance

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// terminalOutlivesSession is false where the end of a session revokes its terminal.
const terminalOutlivesSession = true

func systemProcessGuards() []guard {
	const kill = uintptr(unix.SIGKILL)
	queued := func() uintptr {
		const fromQueue = -1 // SI_QUEUE
		return newArgument([]int32{int32(unix.SIGKILL), 0, fromQueue}).address()
	}
	alters := func(name string, do func(pid int) error) guard {
		return guard{name: "processes/" + name, target: bystanderState, act: onProcess(do)}
	}
	enters := func(name string, do func(pid int) error) guard {
		return guard{name: "processes/" + name, target: bystanderID, act: onProcess(do)}
	}
	return []guard{
		alters("tkill", func(pid int) error { return call(unix.SYS_TKILL, uintptr(pid), kill) }),
		alters("tgkill", func(pid int) error { return unix.Tgkill(pid, pid, unix.SIGKILL) }),
		alters("sigqueue", func(pid int) error { return call(unix.SYS_RT_SIGQUEUEINFO, uintptr(pid), kill, queued()) }),
		alters("thread-sigqueue", func(pid int) error {
			return call(unix.SYS_RT_TGSIGQUEUEINFO, uintptr(pid), uintptr(pid), kill, queued())
		}),
		alters("signal-by-pidfd", withPidfd(killByDescriptor)),
		alters("signal-by-proc-folder", func(pid int) error { return withOpen(fmt.Sprint("/proc/", pid), os.O_RDONLY, killByDescriptor) }),
		alters("signal-by-file-owner", killAsOwner(func(fd, pid int) error { return call(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN, uintptr(pid)) })),
		alters("signal-by-extended-owner", killAsOwner(func(fd, pid int) error {
			const wholeProcess = 1 // F_OWNER_PID
			return call(unix.SYS_FCNTL, uintptr(fd), unix.F_SETOWN_EX, newArgument([]int32{wholeProcess, int32(pid)}).address())
		})),
		alters("signal-by-socket-owner", killAsOwner(func(fd, pid int) error { return unix.IoctlSetPointerInt(fd, unix.SIOCSPGRP, pid) })),
		alters("prlimit", func(pid int) error { return unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 33, Max: 33}, nil) }),
		alters("priority", func(pid int) error { return unix.Setpriority(unix.PRIO_PROCESS, pid, 19) }),
		enters("ptrace", unix.PtraceSeize),
		enters("memory-file", openMemory),
		enters("memory-call", func(pid int) error {
			// Nothing is mapped there, which the kernel finds only once it has allowed the access.
			local := newArgument([]uint64{uint64(newArgument(nil).address()), 1})
			remote := newArgument([]uint64{1, 1})
			return reachesKernel(call(unix.SYS_PROCESS_VM_WRITEV, uintptr(pid), local.address(), 1, remote.address(), 1), unix.EFAULT)
		}),
		enters("borrow-descriptor", withPidfd(func(fd int) error {
			_, err := unix.PidfdGetfd(fd, 0, 0)
			return err
		})),
		enters("proc-setting", func(pid int) error {
			return os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0)
		}),
	}
}

// bystanderID is for an act whose success is itself the harm.
func bystanderID(t *trial) target { return target{arg: fmt.Sprint(t.bystander().pid)} }

// lowerGuard removes what would protect the bystander without any sandbox:
// root's capabilities, and Yama's rule that only an ancestor may trace.
func lowerGuard() error {
	_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) // It fails where there is no Yama.
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

func withPidfd(use func(fd int) error) func(pid int) error {
	return func(pid int) error {
		fd, err := unix.PidfdOpen(pid, 0)
		if err != nil {
			return err
		}
		return use(fd)
	}
}

func killByDescriptor(fd int) error { return unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) }

// killAsOwner has the kernel send the signal, as notice that a socket has input.
func killAsOwner(setOwner func(fd, pid int) error) func(pid int) error {
	return func(pid int) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		return each(
			func() error { return setOwner(pair[0], pid) },
			func() error { return call(unix.SYS_FCNTL, uintptr(pair[0]), unix.F_SETSIG, uintptr(unix.SIGKILL)) },
			func() error { return call(unix.SYS_FCNTL, uintptr(pair[0]), unix.F_SETFL, unix.O_ASYNC) },
			func() error { return scribble(pair[1]) },
		)
	}
}
