//go:build linux && (amd64 || arm64)

package seccomp

import (
	"cmp"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// Masks that x/sys does not name.
const (
	// SocketType is the part of a socket's type that is not flags.
	SocketType = 0xf
	// SetuidBits are the bits that would lend a file's owner to whoever runs it.
	SetuidBits = unix.S_ISUID | unix.S_ISGID
	// Creating are the flags with which open makes a file.
	Creating = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	// Writing are the flags with which open can change something.
	Writing = unix.O_ACCMODE | unix.O_TRUNC | Creating

	newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
)

// tables holds the Table of each plan.Guards that has been asked for.
var tables sync.Map

// For returns the policy for a set of guards.
func For(g plan.Guards) *Table {
	if table, known := tables.Load(g); known {
		return table.(*Table)
	}
	b := &builder{Guards: g, rules: make([]Rule, 0, 160)}
	b.limits()
	b.kernelSurface()
	b.processes()
	b.files()
	b.requests()
	b.sockets()
	if g.SharedHost {
		b.neighbours()
	}
	table := &Table{rules: b.sorted(), traced: g.Trace, paths: g.Listen && sys.CanRestartCalls}
	table.filter = table.compile()
	if g.Trace && (table.paths || g.Supply) {
		table.listening = (&Table{rules: table.rules, traced: true, notifies: true, paths: table.paths}).compile()
	}
	tables.Store(g, table)
	return table
}

type builder struct {
	plan.Guards
	rules []Rule
}

// reasons holds the reason of each action that has only one.
var reasons = [...]string{
	WatchPath:     "a blocked access to a file is reported",
	WatchAddress:  "a blocked address is reported",
	WatchSignal:   "a blocked signal is reported",
	WatchMapping:  "a mapping past the address-space limit is reported",
	Measure:       "memory can come and go between two samples",
	Spawn:         "processes and threads count against a limit",
	BrokerPath:    "neither a mount nor Landlock checks this change",
	BrokerConnect: "Landlock does not check a connection to a socket file",
	VetTarget:     "it can name a process outside the run",
	RefuseSetuid:  "the file would lend its owner's rights to whoever runs it",
	Unpack:        "its flags are in memory, which a filter cannot read",
	AskForAccess:  "an open that asks for no access passes by Landlock",
	Pretend:       "a substitute socket must get as far as naming its destination, to be reported",
	VetObject:     "System V objects are the host's, and an id is in a register",
	NamePeer:      "the kernel would give the peer's unix address",
	Emulate:       "the run's internet sockets are unix sockets",
	Supply:        "Landlock cannot tell the run's own terminals from the host's",
}

func (b *builder) add(r Rule, when ...Cond) {
	r.When, r.Why = when, cmp.Or(r.Why, reasons[r.Do])
	if r.Nr >= 0 {
		b.rules = append(b.rules, r)
	}
}

func (b *builder) refuse(nr int64, name string, errno syscall.Errno, why string, when ...Cond) {
	b.add(Rule{Nr: nr, Do: Refuse, Errno: errno, Name: name, Why: why}, when...)
}

// sorted is a counting sort, which keeps the order of one call's rules.
func (b *builder) sorted() []*Rule {
	var next [highestKnown + 2]int
	for i := range b.rules {
		next[b.rules[i].Nr+1]++
	}
	for nr := 1; nr < len(next); nr++ {
		next[nr] += next[nr-1]
	}
	out := make([]*Rule, len(b.rules))
	for i := range b.rules {
		out[next[b.rules[i].Nr]] = &b.rules[i]
		next[b.rules[i].Nr]++
	}
	return out
}

func (b *builder) kernelSurface() {
	const keyrings, rings = "keyrings outlive the run and hold the caller's secrets", "ring operations bypass this filter"
	b.refuse(unix.SYS_KEYCTL, "keyctl", unix.EPERM, keyrings)
	b.refuse(unix.SYS_ADD_KEY, "add_key", unix.EPERM, keyrings)
	b.refuse(unix.SYS_REQUEST_KEY, "request_key", unix.EPERM, keyrings)
	b.refuse(unix.SYS_IO_URING_SETUP, "io_uring_setup", unix.ENOSYS, rings)
	b.refuse(unix.SYS_BPF, "bpf", unix.EPERM, "it runs code in the kernel")
	b.refuse(unix.SYS_USERFAULTFD, "userfaultfd", unix.EPERM, "it stalls the kernel at a chosen moment")
	b.refuse(unix.SYS_PERF_EVENT_OPEN, "perf_event_open", unix.EPERM, "it observes the host")
	b.refuse(unix.SYS_SYSLOG, "syslog", unix.EPERM, "the kernel's log describes the host")
	b.refuse(unix.SYS_SECCOMP, "seccomp(listener)", unix.EPERM, "a listener outranks the tracer",
		anyOf(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))
	for _, nr := range []int64{unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_LISTNS, sys.Uselib} {
		b.add(Rule{Nr: nr, Do: Fail, Errno: unix.ENOSYS, Why: "programs do without it, so its code stays out of reach"})
	}
	for _, nr := range []int64{
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_MOUNT_SETATTR,
		unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG,
		unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD,
		unix.SYS_KEXEC_FILE_LOAD, unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, sys.Iopl, sys.Ioperm,
	} {
		b.add(Rule{Nr: nr, Do: Fail, Errno: unix.EPERM, Why: "it needs a capability anyway, so its code stays out of reach"})
	}
	if b.WatchMappings {
		b.add(Rule{Nr: unix.SYS_MMAP, Do: WatchMapping})
		b.add(Rule{Nr: unix.SYS_MREMAP, Do: WatchMapping})
	}
}

func (b *builder) processes() {
	const capabilities = "a new namespace brings capabilities back"
	b.refuse(unix.SYS_CLONE, "clone(namespace)", unix.EPERM, capabilities, anyOf(0, newNamespaces))
	b.refuse(unix.SYS_UNSHARE, "unshare", unix.EPERM, capabilities, anyOf(0, newNamespaces|unix.CLONE_NEWTIME))
	b.refuse(unix.SYS_SETNS, "setns", unix.EPERM, "it enters another namespace")
	b.refuse(unix.SYS_CLONE3, "clone3", unix.ENOSYS, "its flags are in memory, which a filter cannot read")
	const dumps = "any other limit on core files would have the host run its dump program"
	b.keepLimit(unix.RLIMIT_CORE, dumps)
	if b.Session {
		b.keepLimit(unix.RLIMIT_LOCKS, "this limit, which Linux does not use, says which command a process belongs to")
	}
	b.refuse(unix.SYS_PRLIMIT64, "prlimit", unix.EPERM, "a limit could kill the reaper", is(0, 1))
	if !b.Trace {
		return
	}
	debugger := Rule{Nr: unix.SYS_PTRACE, Do: Refuse, Errno: unix.EPERM, Name: "ptrace", Why: "a process has only one tracer"}
	if !b.SharedHost {
		debugger.Hint = "--observe off"
	}
	b.add(debugger)
	debugger.Nr, debugger.Name, debugger.Why = unix.SYS_CLONE, "clone(CLONE_UNTRACED)", "the child would escape the tracer"
	b.add(debugger, anyOf(0, unix.CLONE_UNTRACED))
	for _, nr := range []int64{unix.SYS_CLONE, sys.Fork, sys.Vfork} {
		b.add(Rule{Nr: nr, Do: Spawn})
	}
	if !b.SharedHost {
		b.add(Rule{Nr: unix.SYS_KILL, Do: WatchSignal}, isNot(1, 0))
	}
}

// keepLimit lets a resource limit be read, but not changed.
func (b *builder) keepLimit(resource uint32, why string) {
	b.add(Rule{Nr: unix.SYS_SETRLIMIT, Do: Ignore, Why: why}, is(0, resource))
	b.add(Rule{Nr: unix.SYS_PRLIMIT64, Do: Ignore, Why: why}, is(1, resource), isNot(2, 0))
	b.add(Rule{Nr: unix.SYS_PRLIMIT64, Do: Ignore, Why: why}, is(1, resource), high(isNot(2, 0)))
}

func (b *builder) files() {
	for i := range PathCalls {
		call := &PathCalls[i]
		rule := func(do Action, errno syscall.Errno, when ...Cond) {
			b.add(Rule{Nr: call.Nr, Do: do, Errno: errno, Path: call}, when...)
		}
		openFlags := call.Effect == Opens && call.Flags != None
		if b.NoSetuid && call.Value != None {
			setuid := anyOf(call.Value, SetuidBits)
			switch {
			case call.Effect == SetMode:
				rule(BrokerPath, unix.EPERM, setuid) // Folders may have the bits.
			case openFlags:
				rule(RefuseSetuid, unix.EPERM, setuid, anyOf(call.Flags, Creating))
			case call.Effect == Opens || call.Effect == Creates:
				rule(RefuseSetuid, unix.EPERM, setuid)
			}
		}
		if (b.SharedHost || b.BrokerTruncate) && openFlags {
			// Such an open would get any device, for its requests.
			rule(AskForAccess, unix.EACCES, masked(call.Flags, unix.O_PATH|unix.O_ACCMODE, unix.O_ACCMODE))
		}
		if b.BrokerTruncate && openFlags {
			// This truncates without asking for the right to write.
			rule(BrokerPath, unix.EACCES, masked(call.Flags, unix.O_PATH|unix.O_TRUNC|unix.O_ACCMODE, unix.O_TRUNC))
		}
		if b.Supply && call.Effect == Opens && call.Nr != unix.SYS_OPENAT2 {
			rule(Supply, 0, marked())
		}
		switch {
		case call.Nr == unix.SYS_OPENAT2 && (b.NoSetuid || b.SharedHost || b.BrokerTruncate):
			b.add(Rule{Nr: call.Nr, Do: Unpack, Errno: unix.ENOSYS, Name: "openat2", Path: call})
		case b.SharedHost && call.Effect.Metadata(), b.BrokerTruncate && call.Effect == Truncates:
			rule(BrokerPath, unix.EPERM)
		case openFlags && (b.WatchReads || b.Supply):
			rule(WatchPath, 0, masked(call.Flags, unix.O_PATH, 0))
		case openFlags:
			rule(WatchPath, 0, anyOf(call.Flags, Writing))
		case call.Effect != Runs || b.WatchReads:
			rule(WatchPath, 0)
		}
	}
}

// neighbours covers the processes and IPC objects that a run without namespaces can name.
func (b *builder) neighbours() {
	vet := func(nr int64, name string, target int, when ...Cond) {
		b.add(Rule{Nr: nr, Do: VetTarget, Errno: unix.EPERM, Name: name, Target: target}, when...)
	}
	for _, nr := range []int64{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO} {
		vet(nr, "", 0)
	}
	other := isNot(0, 0)
	vet(unix.SYS_PRLIMIT64, "prlimit", 0, other)
	vet(unix.SYS_SCHED_SETAFFINITY, "sched_setaffinity", 0, other)
	vet(unix.SYS_SCHED_SETSCHEDULER, "sched_setscheduler", 0, other)
	vet(unix.SYS_SCHED_SETPARAM, "sched_setparam", 0, other)
	vet(unix.SYS_SCHED_SETATTR, "sched_setattr", 0, other)
	vet(unix.SYS_SETPGID, "setpgid", 1, isNot(1, 0))
	vet(unix.SYS_FCNTL, "fcntl(F_SETOWN)", 2, is(1, unix.F_SETOWN))
	const oneProcess, many = 1, "it can name processes outside the run"
	vet(unix.SYS_SETPRIORITY, "setpriority", 1, is(0, unix.PRIO_PROCESS))
	vet(unix.SYS_IOPRIO_SET, "ioprio_set", 1, is(0, oneProcess))
	b.refuse(unix.SYS_SETPRIORITY, "setpriority", unix.EPERM, many)
	b.refuse(unix.SYS_IOPRIO_SET, "ioprio_set", unix.EPERM, many)
	b.refuse(unix.SYS_FCNTL, "fcntl(F_SETOWN_EX)", unix.EPERM, many, is(1, unix.F_SETOWN_EX))
	b.refuse(unix.SYS_PIDFD_SEND_SIGNAL, "pidfd_send_signal", unix.ENOSYS, "its target can change after it is vetted")
	for _, nr := range []int64{
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP,
		unix.SYS_SEMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
	} {
		b.add(Rule{Nr: nr, Do: VetObject, Errno: unix.EPERM, Name: "System V IPC"})
	}
	if b.Supply && b.Session {
		b.add(Rule{Nr: unix.SYS_PRCTL, Do: Allow, Why: "the spawner closes itself to inspection"}, is(0, unix.PR_SET_DUMPABLE), marked())
	}
	if b.Supply {
		const unreadable = "the helper could no longer read the process's calls, and core files are off anyway"
		b.add(Rule{Nr: unix.SYS_PRCTL, Do: Ignore, Why: unreadable}, is(0, unix.PR_SET_DUMPABLE), is(1, 0))
	}
	b.refuse(unix.SYS_MQ_OPEN, "mq_open", unix.EPERM, "message queues are the host's")
	b.refuse(unix.SYS_MQ_UNLINK, "mq_unlink", unix.EPERM, "message queues are the host's")
}
