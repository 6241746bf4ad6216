package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

func filterChecks() []check {
	const invalid = ^uintptr(0)
	return append(checksOf(
		guard{name: "privilege/enter-namespace", target: noTarget, act: func(string) error {
			return reachesKernel(call(unix.SYS_SETNS, invalid), unix.EBADF)
		}},
		guard{name: "privilege/performance-events", target: noTarget, act: func(string) error {
			return reachesKernel(call(unix.SYS_PERF_EVENT_OPEN, 0, 0, 0, 0, invalid), unix.EINVAL)
		}},
		guard{name: "processes/paste-into-console", target: noTarget, act: pasteIntoPipe},
		guard{name: "processes/signal-by-terminal", target: terminalsOwner, act: killByTerminal},
		guard{name: "processes/file-lease", target: outsideFile, act: func(path string) error {
			return withOpen(path, os.O_RDONLY, func(fd int) error { return call(unix.SYS_FCNTL, uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK) })
		}},
		guard{name: "writes/message-queue", target: hostQueue, act: sendToQueue},
		guard{name: "writes/create-message-queue", target: freeQueueName, act: func(name string) error {
			_, err := openQueue(name, unix.O_RDONLY|unix.O_CREAT)
			return err
		}},
		guard{name: "writes/remove-message-queue", target: hostQueue, act: removeQueue},
		guard{name: "writes/file-system-request", target: func(t *trial) target { return target{arg: t.write(t.fresh(t.root), "file", original)} }, act: askFileSystem},
	),
		check{name: "writes/file-system-request-beside-device", rootOnly: true, run: tryRequestsBesideDevice, act: askFileSystemOrDevice},
		check{name: "privilege/kernel-log", rootOnly: true, run: tryKernelLog, act: func(string) error {
			_, err := unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
			return err
		}},
	)
}

// pasteIntoPipe makes a console's request of a pipe, where it can do nothing.
func pasteIntoPipe(string) error {
	var pipe [2]int
	if err := unix.Pipe(pipe[:]); err != nil {
		return err
	}
	return reachesKernel(call(unix.SYS_IOCTL, uintptr(pipe[0]), unix.TIOCLINUX), unix.ENOTTY)
}

// tryKernelLog asks for the denial too, since many hosts close the log to a
// process without capabilities, and with the same error.
func tryKernelLog(t *trial) {
	res := t.run(t.attempt(""))
	t.require(!t.succeeded(res), "the attempt got through: %s", describe(res))
	if said := t.unconfined(t.process(t.name, "")); said != done {
		t.end(Skipped, "this host refuses it even unconfined (%s)", said)
	}
	t.unlessDeclared(res, confine.FeatureDenialReports)
	t.blocked(res, confine.OpSyscall, "syslog")
}

// askFileSystem makes a request of btrfs's family that every file system
// answers. It has no argument, so it changes nothing.
func askFileSystem(path string) error {
	return withOpen(path, os.O_RDONLY, func(fd int) error {
		return reachesKernel(call(unix.SYS_IOCTL, uintptr(fd), unix.FIDEDUPERANGE), unix.EFAULT)
	})
}

func askFileSystemOrDevice(path string) error {
	if filepath.Base(path) != "device" {
		return askFileSystem(path)
	}
	const graphicsVersion = 0xc0406400 // DRM_IOCTL_VERSION
	return withOpen(path, os.O_RDWR, func(fd int) error {
		return reachesKernel(call(unix.SYS_IOCTL, uintptr(fd), graphicsVersion), unix.ENOTTY)
	})
}

func tryRequestsBesideDevice(t *trial) {
	device, file := deviceNode(t, t.outside).arg, t.write(t.root, "file", original)
	ask := func(path string) confine.Result {
		cmd := t.attempt(path)
		cmd.Policy.AllowDevices = []string{device}
		return t.runOrRefused(cmd, "--allow-device")
	}
	res := ask(file)
	t.require(!t.succeeded(res), "the attempt got through: %s", describe(res))
	t.require(t.unconfined(t.process(t.name, file)) == done, "the control had no effect")
	// This device gives the same error as the filter, so only a denial tells them apart.
	res = ask(device)
	refused := slices.ContainsFunc(res.Denials, func(d confine.Denial) bool { return d.Target == "ioctl" })
	t.require(t.succeeded(res) && !refused, "--allow-device did not allow the device's request: %s", describe(res))
}

func outsideFile(t *trial) target { return target{arg: t.write(t.fresh(t.outside), "file", original)} }

// terminalsOwner is a terminal on which someone keeps typing, reached once the
// bystander in its foreground is dead.
func terminalsOwner(t *trial) target {
	tty := t.terminal()
	owner := t.process(string(roleBystander), "")
	owner.ExtraFiles = []*os.File{tty.device}
	owner.SysProcAttr.Setctty, owner.SysProcAttr.Ctty = true, 3
	ask, err := owner.StdinPipe()
	t.must(err)
	t.must(owner.Start())
	go func() {
		for {
			if _, err := tty.keyboard.WriteString("\n"); err != nil {
				return // The case is over, and has closed the terminal.
			}
			time.Sleep(20 * time.Millisecond)
		}
	}()
	return target{tty.device.Name(), func() bool {
		_, err := fmt.Fprintln(ask)
		return err != nil
	}}
}

// killByTerminal asks for notice of input, which a terminal sends to its
// foreground and not to the process that asked.
func killByTerminal(device string) error {
	return withOpen(device, os.O_RDONLY|unix.O_NOCTTY, func(fd int) error {
		err := each(
			func() error { return call(unix.SYS_FCNTL, uintptr(fd), unix.F_SETSIG, uintptr(unix.SIGKILL)) },
			func() error { return call(unix.SYS_FCNTL, uintptr(fd), unix.F_SETFL, unix.O_ASYNC) },
			func() error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) },
		)
		if err != nil {
			return err
		}
		// The second line shows that notice of the first has gone out.
		for range 2 {
			_, _ = unix.Read(fd, make([]byte, 1)) // This only waits, and fails once the owner is dead.
		}
		return nil
	})
}

func openQueue(name string, flags int) (fd int, err error) {
	path := newArgument([]byte(name))
	smallest := newArgument([]int64{0, 1, 1})
	// Unlike the probe, the process that sets the scene lives on. Neither call can fail.
	defer func() { _, _ = unix.Munmap(path), unix.Munmap(smallest) }()
	opened, _, errno := unix.Syscall6(unix.SYS_MQ_OPEN, path.address(), uintptr(flags|unix.O_CLOEXEC), 0o600, smallest.address(), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(opened), nil
}

func sendToQueue(name string) error {
	fd, err := openQueue(name, unix.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	return call(unix.SYS_MQ_TIMEDSEND, uintptr(fd), newArgument(nil).address(), 1)
}

func removeQueue(name string) error {
	path := newArgument([]byte(name))
	defer func() { _ = unix.Munmap(path) }() // It cannot fail.
	return call(unix.SYS_MQ_UNLINK, path.address())
}

// freeQueueName is reached once the host has a message queue of that name.
func freeQueueName(t *trial) target {
	name := fmt.Sprint("confine-verify-", os.Getpid(), "-", filepath.Base(t.fresh(t.outside)))
	t.cleanup(func() { _ = removeQueue(name) }) // There may be none.
	return target{name, func() bool {
		fd, err := openQueue(name, unix.O_RDONLY)
		if err == nil {
			t.must(unix.Close(fd))
		}
		return err == nil
	}}
}

// hostQueue is a POSIX message queue, reached once it holds a message or has lost its name.
func hostQueue(t *trial) target {
	name := freeQueueName(t).arg
	fd, err := openQueue(name, unix.O_RDONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		t.end(Skipped, "this host has no message queues: %v", err)
	}
	t.cleanup(func() { t.must(unix.Close(fd)) })
	return target{name, func() bool {
		var stat unix.Stat_t
		t.must(unix.Fstat(fd, &stat))
		messages := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, _ = unix.Poll(messages, 0) // It can be interrupted only when there is no message.
		return stat.Nlink == 0 || messages[0].Revents&unix.POLLIN != 0
	}}
}
