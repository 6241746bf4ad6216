//go:build linux && (amd64 || arm64)

package sys

import (
	"golang.org/x/sys/unix"
)

// SocketName identifies a socket. Its cookie is never used again.
type SocketName struct {
	Inode  uint32
	Cookie uint64
}

// NameSocket returns the name of an open socket.
func NameSocket(fd int) (SocketName, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return SocketName{}, err
	}
	cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_COOKIE)
	return SocketName{uint32(stat.Ino), cookie}, err
}

// BoundFile is UNIX_DIAG_VFS: the low half of an inode number, and the device
// of its superblock.
type BoundFile struct {
	Inode, Major, Minor uint32
}

// BoundFile asks the kernel which file a live unix socket of this network namespace is bound to.
func (s SocketName) BoundFile() (BoundFile, error) {
	const showVFS, attributeVFS, minorBits = 2, 1, 20
	request := struct {
		unix.NlMsghdr
		family, _           uint8
		_                   uint16
		states, inode, show uint32
		cookie              uint64
	}{family: unix.AF_UNIX, inode: s.Inode, show: showVFS, cookie: s.Cookie}
	request.Len, request.Type, request.Flags = uint32(len(View(&request))), unix.SOCK_DIAG_BY_FAMILY, unix.NLM_F_REQUEST
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return BoundFile{}, err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, View(&request)); err != nil {
		return BoundFile{}, err
	}
	var reply struct {
		unix.NlMsghdr
		_             [16]byte
		attribute     unix.NlAttr
		inode, device uint32
	}
	if _, err := unix.Read(fd, View(&reply)); err != nil {
		return BoundFile{}, err
	}
	if reply.Type != unix.SOCK_DIAG_BY_FAMILY || reply.attribute.Type != attributeVFS {
		return BoundFile{}, unix.ENOENT
	}
	return BoundFile{reply.inode, reply.device >> minorBits, reply.device & (1<<minorBits - 1)}, nil
}

// OpenBoundFile returns an O_PATH descriptor of the file that a unix socket is
// bound to. It needs CAP_NET_ADMIN over the socket's network namespace.
func OpenBoundFile(socket int) (int, error) {
	const request = unix.SIOCPROTOPRIVATE // SIOCUNIXFILE
	// Other families give this number other meanings.
	if family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || family != unix.AF_UNIX {
		return 0, unix.ENOTSOCK
	}
	return unix.IoctlRetInt(socket, request)
}
