//go:build linux && (amd64 || arm64)

package broker

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// supply is a file that the helper opens for the run, since Landlock or the host would give it another.
// Whatever name led to it, it is a new terminal, one of the run's own, or a text of the plan's.
type supply struct {
	// text is set, or else terminal is a number or newTerminal.
	text     string
	terminal int
	flags    int
	// controls says that the open would make it the caller's controlling terminal.
	controls bool
}

const newTerminal = -1

// supplyFor returns what an open is to be given, or nil if the kernel is to perform it.
func (b *Broker) supplyFor(th *ptrace.Thread, call *seccomp.PathCall) *supply {
	if !b.plan.Guards.Supply || call.Effect != seccomp.Opens {
		return nil
	}
	name, _ := th.ReadString(th.Call.Args[call.At.Path]) // The kernel finds the same fault.
	text := slices.IndexFunc(b.plan.View.Texts, func(t plan.Text) bool { return t.Path == name })
	if text < 0 && !mayBeTerminal(name) {
		return nil
	}
	op := decode.ReadFileOp(th, call)
	wanted := &supply{flags: op.FlagBits, terminal: newTerminal}
	_, hidden := plan.Covering(b.plan.View.Hidden, op.Target.Path)
	switch {
	case hidden, op.FlagBits&(unix.O_PATH|unix.O_DIRECTORY|unix.O_EXCL) != 0:
		return nil
	case text >= 0 && op.FlagBits&seccomp.Writing == 0:
		wanted.text = b.plan.View.Texts[text].Content
		return wanted
	case op.Target.Path == "/dev/ptmx", op.Target.Path == "/dev/pts/ptmx":
		return wanted
	}
	number, own := b.terminals.find(op.Target.Path)
	if !own {
		return nil
	}
	wanted.terminal, wanted.controls = number, op.FlagBits&unix.O_NOCTTY == 0 && leadsSession(th)
	return wanted
}

// mayBeTerminal spares other opens the work of following their names.
func mayBeTerminal(name string) bool {
	return strings.HasPrefix(name, "/dev/pt") || strings.HasPrefix(name, "/dev/std") || strings.HasPrefix(name, "/dev/fd/") ||
		strings.HasPrefix(name, "/proc/self/fd/")
}

func leadsSession(th *ptrace.Thread) bool {
	session, err := unix.Getsid(int(th.ID))
	return err == nil && session == int(th.ID)
}

func (b *Broker) open(wanted *supply) (int, error) {
	flags := wanted.flags&(unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_APPEND) | unix.O_NOCTTY | unix.O_CLOEXEC
	switch {
	case wanted.text != "":
		return openText(wanted.text)
	case wanted.terminal == newTerminal:
		return b.terminals.make(flags)
	default:
		return b.terminals.open(wanted.terminal, flags)
	}
}

func openText(text string) (int, error) {
	fd, err := unix.MemfdCreate("confine", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return 0, err
	}
	_, err = unix.Pwrite(fd, []byte(text), 0)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err != nil {
		unix.Close(fd)
	}
	return fd, err
}

func (b *Broker) give(th *ptrace.Thread, wanted *supply) ptrace.Decision {
	fd, err := b.open(wanted)
	if err != nil {
		return ptrace.Answer(err)
	}
	defer unix.Close(fd)
	return th.Give(fd, wanted.flags)
}

// askForSupply is for an open that has come to the tracer, which cannot hand over a
// descriptor. It marks the call, and the filter then sends it to the listener.
//
// Only a process itself can take a controlling terminal. So that open becomes the
// request to, on a descriptor that the listener adds just before.
func (b *Broker) askForSupply(th *ptrace.Thread, call *seccomp.PathCall) {
	wanted := b.supplyFor(th, call)
	if wanted == nil {
		return
	}
	if wanted.controls {
		var free uint64
		for decode.Exists(th.Descriptor(free)) {
			free++
		}
		th.Call.Nr, th.Call.Args = unix.SYS_IOCTL, sys.Args{free, unix.TIOCSCTTY, 0, uint64(wanted.terminal), uint64(wanted.flags)}
	}
	th.Call.Args[sys.MarkArg] = sys.Mark
}

// supplyMarked serves such a call, and a master's request for its other end.
func (b *Broker) supplyMarked(th *ptrace.Thread, rule *seccomp.Rule) ptrace.Decision {
	args := &th.Call.Args
	if rule.Path != nil {
		if wanted := b.supplyFor(th, rule.Path); wanted != nil {
			return b.give(th, wanted)
		}
		return ptrace.Answer(unix.ENOENT)
	}
	if uint32(args[1]) == unix.TIOCGPTPEER {
		number, err := strconv.Atoi(th.Info(args[0], "tty-index"))
		if err != nil {
			return ptrace.Answer(unix.ENOTTY)
		}
		return b.give(th, &supply{terminal: number, flags: int(args[2])})
	}
	wanted := &supply{terminal: int(args[3]), flags: int(args[4])}
	fd, err := b.open(wanted)
	if err != nil {
		return ptrace.Answer(err)
	}
	defer unix.Close(fd)
	added, err := th.Add(fd, wanted.flags)
	if err != nil || uint64(added) != args[0] {
		return ptrace.Return(int64(added), err)
	}
	return ptrace.Proceed()
}

// suppliedResult returns the descriptor, whether or not it became the controlling terminal.
func suppliedResult(th *ptrace.Thread, result int64) int64 {
	if th.Call.Nr == unix.SYS_IOCTL && (result == 0 || result == -int64(unix.EPERM)) {
		return int64(th.Call.Args[0])
	}
	return result
}
