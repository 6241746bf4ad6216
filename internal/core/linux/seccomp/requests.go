//go:build linux && (amd64 || arm64)

package seccomp

import "golang.org/x/sys/unix"

// Requests that x/sys does not name.
const (
	// SetXattrRequest is FS_IOC_FSSETXATTR.
	SetXattrRequest  = 0x401c5820
	getXattrRequest  = 0x801c581f // FS_IOC_FSGETXATTR
	mapRequest       = 0xc020660b // FS_IOC_FIEMAP
	blockSizeRequest = 0x2        // FIGETBSZ
	versionRequest   = 0x80087601 // FS_IOC_GETVERSION
	mappingRequest   = 0xc0686611 // PROCMAP_QUERY
	setOwnerRequest  = 0x8901     // FIOSETOWN
)

// A family is the byte of a request that says whose it is.
type family uint8

const (
	terminalFamily  family = 'T'
	socketFamily    family = 0x89
	epollFamily     family = 0x8a
	namespaceFamily family = 0xb7
	pidfdFamily     family = 0xff
)

func inFamily(f family) Cond { return masked(1, 0xff00, uint32(f)<<8) }

// harmlessRequests only ask, or write to a file that is open for writing.
var harmlessRequests = []uint32{
	unix.FS_IOC_GETFLAGS, getXattrRequest, mapRequest, blockSizeRequest, versionRequest, mappingRequest,
	unix.FICLONE, unix.FICLONERANGE, unix.RNDGETENTCNT,
}

// fileSystemFamilies hold the requests of file systems.
var fileSystemFamilies = []family{
	'f',  // ext4, encryption, verity and Lustre
	'v',  // inode generations
	'X',  // XFS, freezing and trimming
	'r',  // FAT and exFAT
	'n',  // NILFS
	0x83, // ZFS
	0x93, // autofs
	0x94, // btrfs and deduplication
	0x97, // Ceph
	0xbc, // bcachefs
	0xcd, // ReiserFS
	0xcf, // SMB
	0xf5, // F2FS
}

// requests covers ioctl and fcntl.
func (b *builder) requests() {
	b.refuse(unix.SYS_IOCTL, "ioctl(TIOCSTI)", unix.EPERM, "it types into a terminal", is(1, unix.TIOCSTI))
	b.refuse(unix.SYS_IOCTL, "ioctl(TIOCLINUX)", unix.EPERM, "it pastes into a console", is(1, unix.TIOCLINUX))
	b.refuse(unix.SYS_FCNTL, "fcntl(F_SETLEASE)", unix.EPERM, "a lease stalls the host's programs", is(1, unix.F_SETLEASE))
	b.refuse(unix.SYS_FCNTL, "fcntl(F_SET_RW_HINT)", unix.EPERM, "it changes a file that is open for reading", is(1, unix.F_SET_RW_HINT))
	flags := Rule{Nr: unix.SYS_IOCTL, Do: WatchPath, Path: &setFlagsIoctl}
	if b.SharedHost {
		flags.Do, flags.Errno = BrokerPath, unix.EPERM
		b.refuse(unix.SYS_IOCTL, "ioctl(FIOSETOWN)", unix.EPERM, "it aims signals at any process", is(1, setOwnerRequest))
		b.refuse(unix.SYS_IOCTL, "ioctl(SIOCSPGRP)", unix.EPERM, "it aims signals at any process", is(1, unix.SIOCSPGRP))
	}
	if b.Supply {
		b.add(Rule{Nr: unix.SYS_IOCTL, Do: Supply}, is(1, unix.TIOCGPTPEER))
		b.add(Rule{Nr: unix.SYS_IOCTL, Do: Supply}, is(1, unix.TIOCSCTTY), marked())
	}
	if b.Loopback {
		for _, request := range []uint32{unix.SIOCGIFADDR, unix.SIOCGIFDSTADDR, unix.SIOCGIFBRDADDR, unix.SIOCGIFNETMASK} {
			b.add(Rule{Nr: unix.SYS_IOCTL, Do: Emulate}, is(1, request))
		}
	}
	b.add(flags, is(1, unix.FS_IOC_SETFLAGS))
	b.add(flags, is(1, SetXattrRequest))
	b.otherRequests()
}

// otherRequests allows by list. A file system's own requests pass by Landlock,
// and some pass by the mounts too: a snapshot copies a tree with what is hidden in it.
func (b *builder) otherRequests() {
	allow := func(why string, when Cond) { b.add(Rule{Nr: unix.SYS_IOCTL, Do: Allow, Why: why}, when) }
	allow("programs need the other terminal requests", inFamily(terminalFamily))
	allow("a socket request that changes the network needs a capability", inFamily(socketFamily))
	for _, request := range harmlessRequests {
		allow("it only asks, or writes to a file that is open for writing", is(1, request))
	}
	if !b.SharedHost {
		for _, f := range []family{epollFamily, namespaceFamily, pidfdFamily} {
			allow("epoll, namespace and pidfd requests stay within the run's namespaces", inFamily(f))
		}
	}
	if !b.Devices {
		b.refuse(unix.SYS_IOCTL, "ioctl", unix.ENOTTY, "only terminal, socket and harmless file requests are known to be safe")
		return
	}
	// A driver may number its requests as it likes, so no list could allow them.
	refuse := func(when ...Cond) {
		b.refuse(unix.SYS_IOCTL, "ioctl", unix.ENOTTY, "a file system's requests are no part of a device's grant", when...)
	}
	for _, f := range fileSystemFamilies {
		refuse(inFamily(f))
	}
	// OCFS2 shares its family with television tuners, whose numbers start at 21.
	refuse(inFamily('o'), masked(1, 0xf8, 0))
}
