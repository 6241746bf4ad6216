//go:build linux && (amd64 || arm64)

package decode

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/sys"
)

// Handle is an O_PATH descriptor: a file that can no longer be swapped for another.
type Handle struct {
	FD int
	// Path is where the file is, by the kernel's account.
	Path string
	Stat unix.Statx_t
}

// Name reaches the very file, even if it is a link.
func (h *Handle) Name() string { return "/proc/self/fd/" + strconv.Itoa(h.FD) }

// Is reports whether the file is of a type, such as S_IFDIR.
func (h *Handle) Is(kind uint16) bool { return h.Stat.Mode&unix.S_IFMT == kind }

// ReadStat fills in Stat.
func (h *Handle) ReadStat() error {
	return unix.Statx(h.FD, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME|unix.STATX_MNT_ID, &h.Stat)
}

// Close does nothing for a nil Handle.
func (h *Handle) Close() {
	if h != nil {
		unix.Close(h.FD)
	}
}

// Open opens a Location, through the thread's own mounts.
func Open(th *ptrace.Thread, loc Location) (*Handle, error) {
	if loc.Err != nil {
		return nil, loc.Err
	}
	fd, err := openLocation(th, loc)
	if err != nil {
		return nil, err
	}
	h := &Handle{FD: fd}
	if len(loc.Path) >= unix.PathMax && loc.Descriptor == "" {
		h.Path = loc.Path // It was opened by this very path, through no link.
	} else {
		h.Path, err = pathOf(h.Name())
	}
	if err == nil {
		err = h.ReadStat()
	}
	if err == nil && loc.Folder && !h.Is(unix.S_IFDIR) {
		err = unix.ENOTDIR
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func openLocation(th *ptrace.Thread, loc Location) (int, error) {
	const flags = unix.O_PATH | unix.O_CLOEXEC
	if loc.Descriptor != "" {
		return unix.Open(loc.Descriptor, flags, 0)
	}
	root, err := unix.Open(th.Proc("/root"), flags, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(root)
	return openInSteps(root, "./"+loc.Path, flags|unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS)
}

// Address returns the file as the address of a unix socket.
func (h *Handle) Address() []byte {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), h.Name()+"\x00"...)
}

// ProbeSocket connects a datagram socket to the file. The error tells a live
// socket from a stale file, and the socket's owner sees nothing.
func (h *Handle) ProbeSocket() error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil // Unable to tell, it counts as live.
	}
	defer unix.Close(fd)
	return sys.Connect(fd, h.Address())
}

// FileID tells one file from another.
type FileID struct {
	major, minor uint32
	inode        uint64
}

// ID is valid once the file's Stat has been read.
func (h *Handle) ID() FileID { return FileID{h.Stat.Dev_major, h.Stat.Dev_minor, h.Stat.Ino} }
