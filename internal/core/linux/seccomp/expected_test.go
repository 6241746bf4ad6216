//go:build linux && (amd64 || arm64)

package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// expected states the policy a second time, as calls and their outcomes. It
// takes no list or constant from the table, so that a change there shows here.
func expected() expectations {
	var e expectations
	e.ofLimits()
	e.ofKernelSurface()
	e.ofProcesses()
	e.ofFiles()
	e.ofRequests()
	e.ofSockets()
	e.ofLoopback()
	e.ofSupplies()
	e.ofNeighbours()
	return e
}

func always(plan.Guards) bool       { return true }
func tracing(g plan.Guards) bool    { return g.Trace }
func sharedHost(g plan.Guards) bool { return g.SharedHost }
func ownHost(g plan.Guards) bool    { return !g.SharedHost }

func (e *expectations) ofLimits() {
	e.call(always, passes, unix.SYS_FALLOCATE, 3, 0, 0, 4096)
	e.call(always, passes, unix.SYS_FALLOCATE, 3, unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE, 0, 4096)
	for _, mode := range []uint64{unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_KEEP_SIZE | unix.FALLOC_FL_ZERO_RANGE, unix.FALLOC_FL_INSERT_RANGE} {
		e.call(func(g plan.Guards) bool { return g.BoundFiles }, does(VetAllocation, unix.EOPNOTSUPP), unix.SYS_FALLOCATE, 3, mode, 0, 4096)
	}
}

func (e *expectations) ofKernelSurface() {
	e.calls(always, passes, unix.SYS_READ, unix.SYS_WRITE)
	e.call(always, refused("keyctl", unix.EPERM), unix.SYS_KEYCTL)
	e.call(always, refused("add_key", unix.EPERM), unix.SYS_ADD_KEY)
	e.call(always, refused("request_key", unix.EPERM), unix.SYS_REQUEST_KEY)
	e.call(always, refused("io_uring_setup", unix.ENOSYS), unix.SYS_IO_URING_SETUP)
	e.call(always, refused("bpf", unix.EPERM), unix.SYS_BPF)
	e.call(always, refused("userfaultfd", unix.EPERM), unix.SYS_USERFAULTFD)
	e.call(always, refused("perf_event_open", unix.EPERM), unix.SYS_PERF_EVENT_OPEN)
	e.call(always, refused("syslog", unix.EPERM), unix.SYS_SYSLOG)
	e.call(always, refused("seccomp(listener)", unix.EPERM), unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_LOG)
	e.call(always, passes, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC)
	e.calls(always, does(Fail, unix.ENOSYS), unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_LISTNS, sys.Uselib)
	privileged := does(Fail, unix.EPERM)
	e.calls(always, privileged, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_MOUNT_SETATTR, unix.SYS_MOVE_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR)
	e.calls(always, privileged, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK)
	e.calls(always, privileged, unix.SYS_CHROOT, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD)
	e.calls(always, privileged, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD)
	e.calls(always, privileged, unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, sys.Iopl, sys.Ioperm)
}

func (e *expectations) ofProcesses() {
	const child = uint64(unix.SIGCHLD)
	for _, namespace := range []uint64{
		unix.CLONE_NEWCGROUP, unix.CLONE_NEWIPC, unix.CLONE_NEWNET, unix.CLONE_NEWNS, unix.CLONE_NEWPID, unix.CLONE_NEWUSER, unix.CLONE_NEWUTS,
	} {
		e.call(always, refused("clone(namespace)", unix.EPERM), unix.SYS_CLONE, namespace|child)
		e.call(always, refused("unshare", unix.EPERM), unix.SYS_UNSHARE, namespace)
	}
	e.call(always, refused("unshare", unix.EPERM), unix.SYS_UNSHARE, unix.CLONE_NEWTIME)
	e.call(always, passes, unix.SYS_UNSHARE, unix.CLONE_FS)
	e.call(always, refused("setns", unix.EPERM), unix.SYS_SETNS)
	e.call(always, refused("clone3", unix.ENOSYS), unix.SYS_CLONE3)

	e.call(always, does(Ignore, 0), unix.SYS_SETRLIMIT, unix.RLIMIT_CORE, 0x1000)
	e.call(always, does(Ignore, 0), unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, 0x1000)
	e.call(always, does(Ignore, 0), unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, 1<<32)
	e.call(always, passes, unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, 0, 0x1000)
	session := func(g plan.Guards) bool { return g.Session }
	e.call(session, does(Ignore, 0), unix.SYS_SETRLIMIT, unix.RLIMIT_LOCKS, 0x1000)
	e.call(session, does(Ignore, 0), unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, 0x1000)
	e.call(session, does(Ignore, 0), unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, 1<<32)
	e.call(always, passes, unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, 0, 0x1000)
	e.call(session, passes, unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0, 0, 0, 0, sys.Mark)
	e.call(always, passes, unix.SYS_SETRLIMIT, unix.RLIMIT_NOFILE, 0x1000)
	e.call(always, refused("prlimit", unix.EPERM), unix.SYS_PRLIMIT64, 1, unix.RLIMIT_NOFILE, 0x1000)

	e.call(tracing, refused("ptrace", unix.EPERM), unix.SYS_PTRACE)
	e.call(func(g plan.Guards) bool { return !g.Trace }, passes, unix.SYS_PTRACE)
	e.call(tracing, refused("clone(CLONE_UNTRACED)", unix.EPERM), unix.SYS_CLONE, unix.CLONE_UNTRACED|child)
	e.calls(tracing, does(Spawn, 0), unix.SYS_CLONE, sys.Fork, sys.Vfork)
}

func (e *expectations) ofFiles() {
	noSetuid := func(g plan.Guards) bool { return g.NoSetuid }
	brokered, atCreation := does(BrokerPath, unix.EPERM), does(RefuseSetuid, unix.EPERM)
	for _, mode := range []uint64{0o4755, 0o2755} {
		e.call(noSetuid, brokered, sys.Chmod, 0, mode)
		e.call(noSetuid, brokered, unix.SYS_FCHMOD, 0, mode)
		e.call(noSetuid, brokered, unix.SYS_FCHMODAT, 0, 0, mode)
		e.call(noSetuid, brokered, unix.SYS_FCHMODAT2, 0, 0, mode)
		e.call(noSetuid, atCreation, sys.Creat, 0, mode)
		e.call(noSetuid, atCreation, sys.Mknod, 0, mode)
		e.call(noSetuid, atCreation, unix.SYS_MKNODAT, 0, 0, mode)
		for _, flags := range []uint64{unix.O_CREAT, unix.O_TMPFILE | unix.O_WRONLY} {
			e.call(noSetuid, atCreation, sys.Open, 0, flags, mode)
			e.call(noSetuid, atCreation, unix.SYS_OPENAT, 0, 0, flags, mode)
		}
	}
	e.call(always, passes, unix.SYS_OPENAT, 0, 0, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, 0o755)
	e.call(ownHost, passes, unix.SYS_FCHMOD, 0, 0o755)

	truncation := func(g plan.Guards) bool { return g.BrokerTruncate }
	access := func(g plan.Guards) bool { return g.SharedHost || g.BrokerTruncate }
	e.call(access, does(AskForAccess, unix.EACCES), sys.Open, 0, unix.O_ACCMODE)
	e.call(access, does(AskForAccess, unix.EACCES), unix.SYS_OPENAT, 0, 0, unix.O_ACCMODE)
	e.call(truncation, does(BrokerPath, unix.EACCES), sys.Open, 0, unix.O_TRUNC)
	e.call(truncation, does(BrokerPath, unix.EACCES), unix.SYS_OPENAT, 0, 0, unix.O_TRUNC)
	e.call(truncation, brokered, unix.SYS_TRUNCATE)
	e.call(func(g plan.Guards) bool { return noSetuid(g) || access(g) }, does(Unpack, unix.ENOSYS), unix.SYS_OPENAT2)

	e.calls(sharedHost, brokered, sys.Chmod, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2)
	e.calls(sharedHost, brokered, sys.Chown, sys.Lchown, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT)
	e.calls(sharedHost, brokered, sys.Utime, sys.Utimes, sys.Futimesat, unix.SYS_UTIMENSAT, unix.SYS_FILE_SETATTR)
	e.calls(sharedHost, brokered, unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT)
	e.calls(sharedHost, brokered, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT)
}

func (e *expectations) ofRequests() {
	e.call(always, refused("fcntl(F_SETLEASE)", unix.EPERM), unix.SYS_FCNTL, 3, unix.F_SETLEASE)
	e.call(always, refused("fcntl(F_SET_RW_HINT)", unix.EPERM), unix.SYS_FCNTL, 3, unix.F_SET_RW_HINT)
	e.call(always, passes, unix.SYS_FCNTL, 3, unix.F_SETFL, unix.O_NONBLOCK)
	e.requests(always, refused("ioctl(TIOCSTI)", unix.EPERM), unix.TIOCSTI)
	e.requests(always, refused("ioctl(TIOCLINUX)", unix.EPERM), unix.TIOCLINUX)
	e.requests(sharedHost, refused("ioctl(FIOSETOWN)", unix.EPERM), 0x8901)
	e.requests(sharedHost, refused("ioctl(SIOCSPGRP)", unix.EPERM), unix.SIOCSPGRP)
	e.requests(sharedHost, does(BrokerPath, unix.EPERM), unix.FS_IOC_SETFLAGS, 0x401c5820) // FS_IOC_FSSETXATTR
	e.requests(ownHost, passes, unix.FS_IOC_SETFLAGS, 0x401c5820, unix.SIOCSPGRP,
		0x80088a02, // EPIOCGPARAMS
		0xb703,     // NS_GET_NSTYPE
		0xc040ff0b, // PIDFD_GET_INFO
	)
	e.requests(always, passes, unix.TCGETS, unix.TIOCGPTN, unix.TIOCINQ, unix.TUNSETIFF, unix.SIOCGIFCONF,
		unix.FS_IOC_GETFLAGS, unix.FICLONE, unix.FICLONERANGE, unix.RNDGETENTCNT,
		0x2,        // FIGETBSZ
		0x80087601, // FS_IOC_GETVERSION
		0x801c581f, // FS_IOC_FSGETXATTR
		0xc020660b, // FS_IOC_FIEMAP
		0xc0686611, // PROCMAP_QUERY
	)
	unlisted := refused("ioctl", unix.ENOTTY)
	e.requests(always, unlisted, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY, unix.FIDEDUPERANGE,
		0x50009417, // BTRFS_IOC_SNAP_CREATE_V2
		0x40087602, // FS_IOC_SETVERSION
		0xc0045877, // FIFREEZE
		0x40047211, // FAT_IOCTL_SET_ATTRIBUTES
		0x40106e80, // NILFS_IOCTL_CHANGE_CPMODE
		0x40186f04, // OCFS2_IOC_REFLINK
		0x40088302, // ZFS_IOC_SETDOSFLAGS
		0x9362,     // AUTOFS_IOC_CATATONIC
		0x40289702, // CEPH_IOC_SET_LAYOUT
		0x4020bc10, // BCH_IOCTL_SUBVOLUME_CREATE
		0x4008cd01, // REISERFS_IOC_UNPACK
		0x4004cf03, // CIFS_IOC_COPYCHUNK_FILE
		0x4004f50d, // F2FS_IOC_SET_PIN_FILE
	)
	ofDevices := []uint64{
		0xc0406400, // DRM_IOCTL_VERSION
		0xc020462a, // NVIDIA's NV_ESC_RM_CONTROL
		0x30000001, // NVIDIA's UVM_INITIALIZE
		0x80084b01, // AMDKFD_IOC_GET_VERSION
		0xae01,     // KVM_CREATE_VM
		0x8004e500, // FUSE_DEV_IOC_CLONE
		0x80685600, // VIDIOC_QUERYCAP
		0x6f29,     // DMX_START
		unix.BLKGETSIZE64,
	}
	e.requests(func(g plan.Guards) bool { return g.Devices }, passes, ofDevices...)
	e.requests(func(g plan.Guards) bool { return !g.Devices }, unlisted, ofDevices...)
}

func (e *expectations) ofSockets() {
	offline := func(g plan.Guards) bool { return g.Offline && !g.Loopback }
	byLandlock := func(g plan.Guards) bool { return g.Sockets == plan.SocketsLandlock }
	noneLocal := func(g plan.Guards) bool { return g.Sockets == plan.SocketsClosed && !g.Offline }
	unless := func(c condition) condition { return func(g plan.Guards) bool { return !c(g) } }
	substitute := does(Substitute, unix.EACCES)
	for _, nr := range []int64{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		e.call(unless(byLandlock), substitute, nr, unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC)
		e.call(unless(byLandlock), substitute, nr, unix.AF_UNIX, unix.SOCK_RAW)
		e.call(byLandlock, passes, nr, unix.AF_UNIX, unix.SOCK_DGRAM)
	}
	e.call(noneLocal, substitute, unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM)
	e.call(func(g plan.Guards) bool { return !noneLocal(g) && !makesUnixSockets(g) }, passes, unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM)
	e.call(always, passes, unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_STREAM)
	for _, domain := range []uint64{unix.AF_INET, unix.AF_INET6} {
		e.call(offline, substitute, unix.SYS_SOCKET, domain, unix.SOCK_STREAM)
		e.call(func(g plan.Guards) bool { return !g.Offline && !g.Loopback }, passes, unix.SYS_SOCKET, domain, unix.SOCK_STREAM)
	}
	e.call(always, passes, unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	e.call(always, refused("socket(AF_NETLINK)", unix.EPROTONOSUPPORT), unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_AUDIT)
	e.call(always, refused("socket(AF_VSOCK)", unix.EAFNOSUPPORT), unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM)
	e.call(always, refused("socket", unix.EAFNOSUPPORT), unix.SYS_SOCKET, unix.AF_ALG, unix.SOCK_SEQPACKET)
	e.call(always, refused("socketpair", unix.EAFNOSUPPORT), unix.SYS_SOCKETPAIR, unix.AF_TIPC, unix.SOCK_STREAM)
	e.call(func(g plan.Guards) bool { return !byLandlock(g) && !noneLocal(g) && !g.Loopback }, does(BrokerConnect, unix.EACCES), unix.SYS_CONNECT)
	e.call(offline, does(Pretend, 0), unix.SYS_SETSOCKOPT, 3, unix.IPPROTO_TCP, unix.TCP_NODELAY)
	e.call(always, passes, unix.SYS_SETSOCKOPT, 3, unix.SOL_SOCKET, unix.SO_KEEPALIVE)
}

func makesUnixSockets(g plan.Guards) bool { return g.Loopback && g.Sockets == plan.SocketsBrokered }

const mark = 0x636f6e66

func (e *expectations) ofLoopback() {
	loopback, emulated := func(g plan.Guards) bool { return g.Loopback }, does(Emulate, 0)
	e.call(makesUnixSockets, emulated, unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM)
	e.call(loopback, emulated, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM)
	e.call(loopback, emulated, unix.SYS_SOCKET, unix.AF_INET6, unix.SOCK_RAW)
	e.calls(loopback, emulated, unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_CONNECT, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME)
	e.calls(loopback, emulated, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_RECVMSG, unix.SYS_RECVMMSG)
	e.call(loopback, emulated, unix.SYS_CONNECT, 0, 0, 0, 0, 0, mark)
	e.call(always, passes, unix.SYS_SENDMSG, 0, 0, 0, 0, 0, mark)
	e.call(always, passes, unix.SYS_RECVMSG, 0, 0, 0, 0, 0, mark)
	e.calls(always, passes, unix.SYS_SENDTO, unix.SYS_RECVFROM)
	e.call(loopback, emulated, unix.SYS_SENDTO, 3, 0, 0, 0, 0x1000, 16)
	e.call(loopback, emulated, unix.SYS_RECVFROM, 3, 0, 0, 0, 0x1000)
	e.call(loopback, emulated, unix.SYS_RECVFROM, 3, 0, 0, 0, 1<<32)
	e.calls(loopback, does(NamePeer, 0), unix.SYS_ACCEPT, unix.SYS_ACCEPT4)
	for _, nr := range []int64{unix.SYS_SETSOCKOPT, unix.SYS_GETSOCKOPT} {
		e.call(loopback, emulated, nr, 3, unix.IPPROTO_TCP, unix.TCP_NODELAY)
		for _, option := range []uint64{unix.SO_DOMAIN, unix.SO_TYPE, unix.SO_PROTOCOL, unix.SO_REUSEADDR, unix.SO_REUSEPORT} {
			e.call(loopback, emulated, nr, 3, unix.SOL_SOCKET, option)
		}
	}
	e.call(loopback, emulated, unix.SYS_SETSOCKOPT, 3, unix.SOL_SOCKET, unix.SO_SNDBUF)
	e.call(loopback, emulated, unix.SYS_SETSOCKOPT, 3, unix.SOL_SOCKET, unix.SO_LINGER)
	e.call(loopback, emulated, unix.SYS_GETSOCKOPT, 3, unix.SOL_SOCKET, unix.SO_ERROR)
	e.requests(loopback, emulated, unix.SIOCGIFADDR, unix.SIOCGIFDSTADDR, unix.SIOCGIFBRDADDR, unix.SIOCGIFNETMASK)
}

func (e *expectations) ofSupplies() {
	supply, supplied := func(g plan.Guards) bool { return g.Supply }, does(Supply, 0)
	for _, nr := range []int64{sys.Open, sys.Creat, unix.SYS_OPENAT} {
		e.call(supply, supplied, nr, 0, 0, 0, 0, 0, mark)
	}
	e.requests(supply, supplied, unix.TIOCGPTPEER)
	e.call(supply, supplied, unix.SYS_IOCTL, 3, unix.TIOCSCTTY, 0, 0, 0, mark)
	e.requests(always, passes, unix.TIOCSCTTY)
	e.call(func(g plan.Guards) bool { return g.Supply && g.SharedHost }, does(Ignore, 0), unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	e.call(always, passes, unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 1)
}

func (e *expectations) ofNeighbours() {
	const other, ioprioProcess, ioprioUser = 4321, 1, 3
	vetted := does(VetTarget, unix.EPERM)
	for _, nr := range []int64{
		unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER,
	} {
		e.call(sharedHost, vetted, nr, other)
		e.call(ownHost, passes, nr, other)
	}
	e.call(sharedHost, vetted, unix.SYS_SETPGID, 0, other)
	e.call(sharedHost, vetted, unix.SYS_FCNTL, 3, unix.F_SETOWN, other)
	e.call(sharedHost, vetted, unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, other)
	e.call(sharedHost, vetted, unix.SYS_IOPRIO_SET, ioprioProcess, other)
	e.call(sharedHost, refused("setpriority", unix.EPERM), unix.SYS_SETPRIORITY, unix.PRIO_USER)
	e.call(sharedHost, refused("ioprio_set", unix.EPERM), unix.SYS_IOPRIO_SET, ioprioUser)
	e.call(sharedHost, refused("fcntl(F_SETOWN_EX)", unix.EPERM), unix.SYS_FCNTL, 3, unix.F_SETOWN_EX)
	e.call(sharedHost, refused("pidfd_send_signal", unix.ENOSYS), unix.SYS_PIDFD_SEND_SIGNAL)
	systemV := does(VetObject, unix.EPERM)
	e.calls(sharedHost, systemV, unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL)
	e.calls(sharedHost, systemV, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL)
	e.calls(sharedHost, systemV, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL)
	e.call(sharedHost, refused("mq_open", unix.EPERM), unix.SYS_MQ_OPEN)
	e.call(sharedHost, refused("mq_unlink", unix.EPERM), unix.SYS_MQ_UNLINK)
	e.calls(ownHost, passes, unix.SYS_SEMGET, unix.SYS_MQ_OPEN, unix.SYS_PIDFD_SEND_SIGNAL)
}
