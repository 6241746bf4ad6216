//go:build linux && (amd64 || arm64)

package setup

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/sys"
)

// Spawn takes the place of Launch in a session. The confined process stays, as the
// spawner: it forks a child for each socket that it is sent, and reports the end of
// every process. Only a child comes to the end of the script, and reads on from its
// own socket. No command can reach into either until that runs its program.
func Spawn(s *forkvm.Script) {
	var wait, look, looked, child, forked forkvm.Label
	s.Doing("become the session's spawner", "")
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_DUMPABLE), num(0), num(0), num(0), num(0), num(sys.Mark))
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_CHILD_SUBREAPER), num(1))
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_NAME), s.Text("confine-spawner"))
	waits := forkvm.Cell(s.Data(sys.Bytes(unix.PollFd{Fd: forkvm.ControlFD, Events: unix.POLLIN}, unix.PollFd{Events: unix.POLLIN})))
	controlEvents, signals := waits+4, waits+8
	s.Call(unix.SYS_SIGNALFD4, num(-1), s.Words(1<<(unix.SIGCHLD-1)), num(8), num(unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)).Into(signals)

	s.Steady(true)
	s.Doing("wait for the session's processes", "")
	s.Mark(&wait)
	s.Call(unix.SYS_PPOLL, forkvm.Address(waits), num(2)).Allow(unix.EINTR).Else(&wait)
	var signal unix.SignalfdSiginfo
	s.Call(unix.SYS_READ, signals, s.Data(sys.Bytes(signal)), num(len(sys.Bytes(signal)))).Allow(unix.EAGAIN).Else(&looked)
	s.Mark(&look)
	reportChild(s, unix.WNOHANG, &looked)
	s.Jump(&look)
	s.Mark(&looked)
	s.JumpIfEqual(controlEvents, num(unix.POLLIN), &wait) // Its upper half is what happened.

	s.Doing("start a command's process", "")
	socket := s.ReceiveDescriptors(1)[0]
	s.Call(unix.SYS_FCNTL, socket, num(unix.F_GETFD)) // This ends the spawner once the helper has gone.
	pid := s.Call(unix.SYS_CLONE, num(unix.SIGCHLD)).AllowAny().Else(&forked).Result()
	s.JumpIfEqual(pid, num(0), &child)
	s.Mark(&forked)
	s.Close(socket)
	s.Report(ReportSpawned, args{pid})
	s.Jump(&wait)

	s.Mark(&child)
	s.Call(unix.SYS_DUP3, socket, num(forkvm.ControlFD), num(unix.O_CLOEXEC))
	closeOthers(s)
	s.Steady(false)
}

// reportChild waits for a child to stop or end, and returns its si_code and si_pid. With none, it jumps.
func reportChild(s *forkvm.Script, flags num, none *forkvm.Label) (code, pid forkvm.Cell) {
	info, usage := forkvm.Cell(s.Data(sys.Bytes(unix.Siginfo{}))), forkvm.Cell(s.Data(sys.Bytes(unix.Rusage{})))
	code, pid, status := info+8, info+16, info+24
	s.Call(unix.SYS_WAITID, num(unix.P_ALL), num(0), forkvm.Address(info), unix.WEXITED|unix.WSTOPPED|unix.WALL|flags, forkvm.Address(usage)).
		Allow(unix.ECHILD).Else(none)
	s.JumpIfEqual(pid, num(0), none)
	s.Report(ReportUsage, args{usage, usage + 8, usage + 16, usage + 24, usage + 32})
	s.Report(ReportReaped, args{code, status, pid})
	return code, pid
}

// Lead is the first script of a session's command that has a terminal. The process
// takes it and forks the command, which must not do so itself: it could then not be
// suspended, and its end would hang up on all that it left in the background.
func Lead(s *forkvm.Script) {
	var wait, ended, command, own forkvm.Label
	s.Doing("take the terminal", "")
	terminal := s.ReceiveDescriptors(1)[0]
	leader := s.Call(unix.SYS_SETSID).Result()
	s.Call(unix.SYS_IOCTL, terminal, num(unix.TIOCSCTTY), num(0))
	s.Doing("start the command's process", "")
	first := s.Call(unix.SYS_CLONE, num(unix.SIGCHLD)).Result()
	s.JumpIfEqual(first, num(0), &command)

	s.Doing("wait for the command", "")
	s.Mark(&wait)
	code, pid := reportChild(s, 0, &ended)
	s.JumpIfEqual(pid, first, &own)
	s.Jump(&wait)
	s.Mark(&own)
	s.JumpIfEqual(code, num(ChildStopped), &wait)
	s.JumpIfEqual(code, num(ChildTrapped), &wait)
	s.Mark(&ended)
	s.Call(unix.SYS_IOCTL, terminal, num(unix.TIOCSPGRP), forkvm.Address(leader)).AllowAny() // The terminal may be gone.
	s.Exit()

	s.Mark(&command)
	s.Doing("bring the command to the foreground", "")
	s.Call(unix.SYS_SETPGID, num(0), num(0))
	s.Call(unix.SYS_IOCTL, terminal, num(unix.TIOCSPGRP), forkvm.Address(s.Call(unix.SYS_GETPID).Result()))
	s.Close(terminal)
}

// Introduce hands the helper a hold on a session's command, whose number could otherwise pass to another process.
func Introduce(s *forkvm.Script) {
	s.Doing("announce the command's process", "")
	s.Call(unix.SYS_SETPGID, num(0), num(0))
	pid := s.Call(unix.SYS_GETPID).Result()
	pidfd := s.Call(unix.SYS_PIDFD_OPEN, pid, num(0)).Result()
	s.Report(ReportForked, args{pid}, pidfd)
	s.Close(pidfd)
}
