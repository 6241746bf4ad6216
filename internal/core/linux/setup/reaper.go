//go:build linux && (amd64 || arm64)

package setup

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/forkvm"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

type (
	num  = forkvm.Int
	args = []forkvm.Arg
)

const cwd = num(unix.AT_FDCWD)

// CloneFlags returns the namespaces that the reaper is forked into.
func CloneFlags(isolation plan.Isolation) uintptr {
	switch isolation.Privilege {
	case plan.MapToSelf, plan.MapToRoot:
		return unix.CLONE_NEWUSER | unix.CLONE_NEWPID
	case plan.RealRoot:
		return unix.CLONE_NEWPID
	default:
		return 0
	}
}

// Isolate is the reaper's first script. It holds nothing that can go stale, so
// it can run before there is a request.
func Isolate(s *forkvm.Script, isolation plan.Isolation) {
	s.Doing("tie the run to its helper", "")
	// If the helper died before this, the next read finds the socket closed.
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_PDEATHSIG), num(unix.SIGKILL))
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_CHILD_SUBREAPER), num(1))
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_NAME), s.Text("confine-reaper"))
	s.Doing("leave the caller's session", "")
	s.Call(unix.SYS_SETSID)
	s.Call(unix.SYS_CHDIR, s.Text("/"))
	if CloneFlags(isolation)&unix.CLONE_NEWUSER != 0 {
		mapIDs(s, isolation.Privilege)
	}
	s.Doing("close the reaper to inspection", "")
	s.Call(unix.SYS_PRCTL, num(unix.PR_SET_DUMPABLE), num(0)) // After the maps, whose files this takes away.
	if isolation.Namespaced() {
		s.Isolating("make namespaces")
		s.Call(unix.SYS_UNSHARE, num(unix.CLONE_NEWIPC|unix.CLONE_NEWCGROUP))
	}
	if CloneFlags(isolation)&unix.CLONE_NEWPID != 0 {
		varyProcessIDs(s)
	}
	if isolation.OwnNetwork {
		ownNetwork(s)
	}
	boundCapabilities(s, isolation.Namespaced())
}

func mapIDs(s *forkvm.Script, privilege plan.Privilege) {
	idMap := func(id int) string {
		if privilege == plan.MapToRoot {
			return fmt.Sprintf("0 %d 1", id)
		}
		return fmt.Sprintf("%d %d 1", id, id)
	}
	s.Isolating("map the caller into a user namespace")
	writeFile(s, "/proc/self/setgroups", 0, "deny")
	writeFile(s, "/proc/self/uid_map", 0, idMap(os.Geteuid()))
	writeFile(s, "/proc/self/gid_map", 0, idMap(os.Getegid()))
}

func writeFile(s *forkvm.Script, path string, flags num, text string) {
	fd := s.Call(unix.SYS_OPENAT, cwd, s.Text(path), unix.O_WRONLY|unix.O_CLOEXEC|flags, num(0o644)).Result()
	s.Call(unix.SYS_WRITE, fd, s.Text(text), num(len(text)))
	s.Close(fd)
}

// openSink binds a UDP socket to plan.SinkPort, in both families if the kernel has both.
func openSink(s *forkvm.Script) forkvm.Cell {
	const kind, port = unix.SOCK_DGRAM | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK, plan.SinkPort << 8
	family, address := num(unix.AF_INET6), sys.Bytes(unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port})
	if trial, err := unix.Socket(unix.AF_INET6, kind, 0); err == nil {
		unix.Close(trial)
	} else {
		family, address = num(unix.AF_INET), sys.Bytes(unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port})
	}
	s.Doing("open the run's sink for datagrams", "")
	sink := s.Call(unix.SYS_SOCKET, family, num(kind)).Result()
	s.Call(unix.SYS_BIND, sink, s.Data(address), num(len(address)))
	return sink
}

func ownNetwork(s *forkvm.Script) {
	s.Isolating("make a network namespace")
	s.Call(unix.SYS_UNSHARE, num(unix.CLONE_NEWNET))
	s.Isolating("bring up the loopback")
	resolver := s.Call(unix.SYS_SOCKET, num(unix.AF_INET), num(unix.SOCK_DGRAM|unix.SOCK_CLOEXEC)).Result()
	up := struct {
		name  [unix.IFNAMSIZ]byte
		flags [12]uint16
	}{[unix.IFNAMSIZ]byte{'l', 'o'}, [12]uint16{unix.IFF_UP}}
	s.Call(unix.SYS_IOCTL, resolver, num(unix.SIOCSIFFLAGS), s.Data(sys.Bytes(up)))
	s.Doing("open the run's resolver", "")
	const port53 = 53 << 8
	address := unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port53, Addr: [4]byte{127, 0, 0, 1}}
	s.Call(unix.SYS_BIND, resolver, s.Data(sys.Bytes(address)), num(unix.SizeofSockaddrInet4))
	sink := openSink(s)
	s.Report(ReportResolver, nil, resolver, sink)
	s.Close(resolver)
	s.Close(sink)
}

// Build is the reaper's second and last script. Only the command's branch comes
// to the end of it, so the reaper never reads a script meant for the command.
func Build(s *forkvm.Script, p *plan.Sandbox, hasTerminal bool) {
	var terminal, makerSocket forkvm.Cell
	s.Doing("receive descriptors", "")
	switch granted := p.Network.Granted() && p.Isolation.OwnNetwork; {
	case hasTerminal && granted:
		both := s.ReceiveDescriptors(2)
		terminal, makerSocket = both[0], both[1]
	case hasTerminal:
		terminal = s.ReceiveDescriptors(1)[0]
	case granted:
		makerSocket = s.ReceiveDescriptors(1)[0]
	}
	var tmpfs []forkvm.Cell
	// A session's spawner is pid 1 of a namespace inside the reaper's, where no command can kill it.
	// Only a process in there can mount its /proc.
	nested := p.Isolation.Namespaced() && p.Guards.Session
	if p.Isolation.Namespaced() && !nested {
		tmpfs = mount(s, p)
	}
	if hasTerminal {
		s.Doing("take the terminal", "")
		s.Call(unix.SYS_IOCTL, terminal, num(unix.TIOCSCTTY), num(0))
	}
	var maker, command forkvm.Label
	if makerSocket != 0 {
		s.Doing("start the maker of sockets", "")
		// It has no exit signal, so only a wait with __WALL takes it for a child.
		s.JumpIfEqual(s.Call(unix.SYS_CLONE, num(0)).Result(), num(0), &maker)
	}
	s.Doing("start the command's process", "")
	if nested {
		s.Call(unix.SYS_UNSHARE, num(unix.CLONE_NEWPID))
	}
	pid := s.Call(unix.SYS_CLONE, num(unix.SIGCHLD)).Result()
	s.JumpIfEqual(pid, num(0), &command)

	s.Steady(true)
	reap(s, pid, p.Isolation.Namespaced())
	if makerSocket != 0 {
		s.Mark(&maker)
		makeSockets(s, makerSocket)
	}
	s.Steady(false)

	s.Mark(&command)
	if nested {
		varyProcessIDs(s)
		tmpfs = mount(s, p)
	}
	restrict(s, p, terminal, tmpfs)
}

func closeOthers(s *forkvm.Script) {
	s.Call(unix.SYS_CLOSE_RANGE, num(forkvm.ControlFD+1), num(1<<32-1))
}

// reap waits for the command, then until no process is left.
func reap(s *forkvm.Script, command forkvm.Cell, ownPids bool) {
	var wait, sweep, swept forkvm.Label
	s.Doing("wait for the command", "")
	closeOthers(s)
	info := forkvm.Cell(s.Data(sys.Bytes(unix.Siginfo{})))
	code, pid, status := info+8, info+16, info+24
	s.Mark(&wait)
	s.Call(unix.SYS_WAITID, num(unix.P_ALL), num(0), forkvm.Address(info), num(unix.WEXITED|unix.WSTOPPED|unix.WALL))
	var found forkvm.Label
	s.JumpIfEqual(pid, command, &found)
	s.Jump(&wait)
	s.Mark(&found)
	s.Report(ReportChild, args{code, status})
	s.JumpIfEqual(code, num(ChildStopped), &wait)
	s.JumpIfEqual(code, num(ChildTrapped), &wait)

	awaitStragglers(s)

	s.Doing("end the processes that are left", "")
	if ownPids { // Otherwise the tracer kills them.
		var isInit forkvm.Label
		s.JumpIfEqual(s.Call(unix.SYS_GETPID).Result(), num(1), &isInit)
		s.Exit()
		s.Mark(&isInit)
		s.Call(unix.SYS_KILL, num(-1), num(unix.SIGKILL)).Allow(unix.ESRCH)
	}
	s.Mark(&sweep)
	s.Call(unix.SYS_WAIT4, num(-1), num(0), num(unix.WALL)).Allow(unix.ECHILD).Else(&swept)
	s.Jump(&sweep)
	s.Mark(&swept)
	usage := forkvm.Cell(s.Data(sys.Bytes(unix.Rusage{})))
	s.Call(unix.SYS_GETRUSAGE, num(unix.RUSAGE_CHILDREN), forkvm.Address(usage))
	s.Report(ReportSwept, args{usage, usage + 8, usage + 16, usage + 24, usage + 32})
	s.Call(unix.SYS_READ, num(forkvm.ControlFD), forkvm.Address(usage), num(1)).AllowAny() // Its exit is costly, so the helper chooses when.
	s.Exit()
}

// awaitStragglers, if the command has left a process alive, says so and waits for the helper's word.
func awaitStragglers(s *forkvm.Script) {
	var look, some, none forkvm.Label
	s.Doing("look for processes that are left", "")
	s.Mark(&look)
	reaped := s.Call(unix.SYS_WAIT4, num(-1), num(0), num(unix.WNOHANG)).Allow(unix.ECHILD).Else(&none).Result()
	s.JumpIfEqual(reaped, num(0), &some)
	s.Jump(&look)
	s.Mark(&some)
	s.Report(ReportStragglers, nil)
	s.Call(unix.SYS_READ, num(forkvm.ControlFD), s.Words(0), num(1)).AllowAny()
	s.Mark(&none)
}

// makeSockets serves a SocketMaker until its socket closes.
func makeSockets(s *forkvm.Script, socket forkvm.Cell) {
	var next, asked, failed forkvm.Label
	s.Doing("make a socket", "")
	s.Call(unix.SYS_DUP3, socket, num(forkvm.ControlFD))
	s.Call(unix.SYS_CLOSE_RANGE, num(0), num(forkvm.ControlFD-1))
	closeOthers(s)
	kind := forkvm.Cell(s.Words(0, 0))
	s.Mark(&next)
	s.JumpIfEqual(s.Call(unix.SYS_READ, num(forkvm.ControlFD), forkvm.Address(kind), num(12)).Result(), num(12), &asked)
	s.Exit()
	s.Mark(&asked)
	made := s.Call(unix.SYS_SOCKET, kind, kind+4, kind+8).AllowAny().Else(&failed).Result()
	s.Report(ReportSocket, nil, made)
	s.Close(made)
	s.Jump(&next)
	s.Mark(&failed)
	s.Report(ReportSocket, args{made})
	s.Jump(&next)
}
