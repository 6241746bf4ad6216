//go:build linux && (amd64 || arm64)

package setup

import (
	"math"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// restrict is what the command's process does as soon as it is forked.
func restrict(s *forkvm.Script, p *plan.Sandbox, terminal forkvm.Cell, tmpfs []forkvm.Cell) {
	announce(s, tmpfs) // First, so that the tracer attaches meanwhile.
	blankStreams(s, terminal)
	dropCapabilities(s)
	forbidNewPrivileges(s) // Landlock and seccomp require it once capabilities are gone.
	restrictPaths(s, p.Landlock)
	s.Doing("switch core files off", "")
	lowerLimit(s, unix.RLIMIT_CORE, 1) // One byte tells the kernel not to run the host's dump program either.
	s.Doing("close the other descriptors", "")
	closeOthers(s)
}

// listenerFD is where a new listener lands, as every other descriptor has just been closed.
const listenerFD = forkvm.ControlFD + 1

// InstallFilter installs listening, if it is not nil and the host gives a listener, and otherwise filter.
func InstallFilter(s *forkvm.Script, filter, listening []unix.SockFilter) {
	install := func(filter []unix.SockFilter, flags num) forkvm.Call {
		program := s.Words(uint64(len(filter)), uint64(s.Data(sys.Bytes(filter...))))
		return s.Call(unix.SYS_SECCOMP, num(unix.SECCOMP_SET_MODE_FILTER), flags, program)
	}
	var refused, installed forkvm.Label
	s.Doing("install the system call filter", "")
	if listening != nil {
		install(listening, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).AllowAny().Else(&refused)
		s.Jump(&installed)
		s.Mark(&refused)
		s.Steady(true) // It may never be reached.
	}
	install(filter, 0)
	s.Steady(false)
	s.Mark(&installed)
}

// HandOverListener sends the helper the filter's listener, if it has one. The command must never hold it.
func HandOverListener(s *forkvm.Script) {
	var none forkvm.Label
	s.Doing("hand over the filter's listener", "")
	listener := s.Cell()
	s.Set(listener, num(listenerFD))
	s.Call(unix.SYS_FCNTL, listener, num(unix.F_GETFD)).AllowAny().Else(&none)
	s.Steady(true) // These may never be reached.
	s.Report(ReportListener, nil, listener)
	s.Close(listener)
	s.Steady(false)
	s.Mark(&none)
}

// Entering is the step that enters the working folder.
const Entering = "enter"

// TryCanary is the first script that belongs to one run. It is sent once the tracer
// is attached, as a traced call fails without one.
func TryCanary(s *forkvm.Script, command *plan.Command, present [3]bool, streams int) {
	s.Doing("take the standard streams", "")
	if streams > 0 {
		received := s.ReceiveDescriptors(streams)
		for fd, given := range present {
			if given {
				s.Call(unix.SYS_DUP3, received[0], num(fd), num(0))
				received = received[1:]
			}
		}
		park(s, received, command.Passed)
	}
	s.Doing(Entering, command.Dir)
	s.Call(unix.SYS_CHDIR, s.Text(command.Dir))
	s.Doing("try the canary", "") // Last, to see what the command will see.
	const create = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	s.Report(ReportCanary, args{s.Call(unix.SYS_OPENAT, cwd, s.Text(command.Canary), num(create), num(0o600)).AllowAny().Result()})
}

// Launch is sent only when the supervisor has checked the canary.
func Launch(s *forkvm.Script, p *plan.Plan) {
	coverControl, uncoverControl := placeParked(s, p.Passed)
	setLimits(s, p)
	s.Doing("unblock signals", "")
	s.Call(unix.SYS_RT_SIGPROCMASK, num(unix.SIG_SETMASK), s.Words(0), num(0), num(8))

	if p.Guards.Session {
		s.Doing("open the command to its tracer", "") // Last, as the session's other processes can then reach into it too.
		s.Call(unix.SYS_PRCTL, num(unix.PR_SET_DUMPABLE), num(1))
	}

	s.Doing("run", p.Args[0])
	coverControl()
	s.Steady(true)
	argv, envp, result := s.Texts(p.Args), s.Texts(p.Env), s.Cell()
	for _, program := range p.Programs {
		var next forkvm.Label
		name := s.Text(program)
		if !strings.Contains(p.Args[0], "/") {
			s.Call(unix.SYS_FACCESSAT, cwd, name, num(unix.F_OK)).AllowAny().Else(&next)
		}
		s.Call(unix.SYS_EXECVE, name, argv, envp).AllowAny().Into(result)
		s.Mark(&next)
	}
	uncoverControl()
	s.Report(ReportNoExec, args{result})
	s.Exit()
}

func announce(s *forkvm.Script, tmpfs []forkvm.Cell) {
	s.Doing("announce the command's process", "")
	s.Call(unix.SYS_SETPGID, num(0), num(0))
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_DUMPABLE), num(1))
	s.Report(ReportForked, nil, tmpfs...)
}

// blankStreams opens /dev/null in here, where it is not on a writable mount.
func blankStreams(s *forkvm.Script, terminal forkvm.Cell) {
	s.Doing("blank the standard streams", "")
	if terminal != 0 {
		s.Call(unix.SYS_IOCTL, terminal, num(unix.TIOCSPGRP), forkvm.Address(s.Call(unix.SYS_GETPID).Result()))
	}
	null := s.Call(unix.SYS_OPENAT, cwd, s.Text("/dev/null"), num(unix.O_RDWR)).Result()
	for fd := range 3 {
		s.Call(unix.SYS_DUP3, null, num(fd), num(0))
	}
	s.Call(unix.SYS_FCNTL, num(forkvm.ControlFD), num(unix.F_SETFD), num(unix.FD_CLOEXEC))
}

// boundCapabilities keeps every descendant from gaining any, and leaves those in
// hand. Without a namespace a process may lack the right to; no_new_privs then does that job.
func boundCapabilities(s *forkvm.Script, privileged bool) {
	const noRootLocked, noFixupLocked, keepCapsLocked, noAmbientLocked = 0x03, 0x0c, 0x20, 0xc0
	var bounded forkvm.Label
	s.Doing("empty the bounding set", "")
	lock := s.Call(unix.SYS_PRCTL, num(unix.PR_SET_SECUREBITS), num(noRootLocked|noFixupLocked|keepCapsLocked|noAmbientLocked))
	if !privileged {
		lock.Allow(unix.EPERM).Else(&bounded)
	}
	for capability := range 64 {
		s.Steady(capability > 0 || !privileged) // These may never be reached.
		s.Call(unix.SYS_PRCTL, num(unix.PR_CAPBSET_DROP), num(capability)).Allow(unix.EINVAL).Else(&bounded)
	}
	s.Steady(false)
	s.Mark(&bounded)
}

func dropCapabilities(s *forkvm.Script) {
	s.Doing("drop capabilities", "")
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	s.Call(unix.SYS_CAPSET, s.Data(sys.Bytes(header)), s.Data(sys.Bytes(unix.CapUserData{}, unix.CapUserData{}))) // The ambient set follows.
}

func forbidNewPrivileges(s *forkvm.Script) {
	s.Doing("forbid new privileges", "")
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_NO_NEW_PRIVS), num(1))
}

// lowerLimit sets the soft and the hard limit, unless to is zero.
func lowerLimit(s *forkvm.Script, resource int, to int64) {
	if to == 0 {
		return
	}
	limit := unix.Rlimit{Max: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(resource, &limit) // Unknown, the ceiling makes the call itself fail.
	value := min(uint64(to), limit.Max)
	if to == math.MaxInt64 { // A C library would give each thread a stack of that size.
		value = limit.Max
	}
	s.Call(unix.SYS_PRLIMIT64, num(0), num(resource), s.Words(value, value))
}

func setLimits(s *forkvm.Script, p *plan.Plan) {
	s.Doing("set resource limits", "")
	lower := func(resource int, to int64) { lowerLimit(s, resource, to) }
	original := OriginalOpenFiles()
	s.Call(unix.SYS_PRLIMIT64, num(0), num(unix.RLIMIT_NOFILE), s.Words(original.Cur, original.Max))
	lower(unix.RLIMIT_NOFILE, p.Limits.OpenFiles)
	lower(unix.RLIMIT_FSIZE, p.Limits.FileSize)
	lower(unix.RLIMIT_AS, p.Limits.AddressSpace)
	lower(unix.RLIMIT_STACK, p.Limits.Stack)
	if p.Limits.ProcsByRlimit {
		ours := int64(1) // the reaper
		if p.Network.Granted() {
			ours++
		}
		if p.Guards.Session {
			ours++
		}
		lower(unix.RLIMIT_NPROC, p.Limits.Procs+ours)
	}
}

// OriginalOpenFiles is the limit that this process had before Go raised it. Go
// shows that value in one way only: it puts it back before an exec, and an exec
// that fails leaves it there.
var OriginalOpenFiles = sync.OnceValue(func() (original unix.Rlimit) {
	var raised unix.Rlimit
	// None of these can fail but the exec, which must.
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised)
	_ = syscall.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &original)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &raised)
	return original
})
