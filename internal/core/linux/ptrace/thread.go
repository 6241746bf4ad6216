//go:build linux && (amd64 || arm64)

package ptrace

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// Thread is a tracee, and the call that it is in.
type Thread struct {
	ID sys.Tracee
	// Call is what will run, or has run. asked is the call as the thread made it.
	Call, asked       sys.Call
	spawning, watched bool
	// returning says that it was summoned, and stops at its next call.
	returning bool
	// passed says that the listener let the watched call run, and waited that a signal then cut it short.
	passed, waited bool
	// Memo is the handler's, from when it watches a call until that returns.
	Memo any
	// notice is set for a thread that waits for the listener, and is not stopped.
	notice *notice
	buffer []byte
}

// Gone reports that the thread has been killed since it stopped, so that nothing of it can be read.
func (th *Thread) Gone() bool {
	if th.notice != nil {
		return !th.notice.listener.Waits(th.notice.id)
	}
	return th.ID.ReadCall(new(sys.Call)) != nil
}

// Descriptor returns the entry in /proc of the descriptor that an argument names.
func (th *Thread) Descriptor(fd uint64) string { return th.Proc("/fd/" + strconv.Itoa(int(int32(fd)))) }

// lost reports that a thread which waited for the listener has died. It is not
// stopped, so its number can pass to a process of the host's at any moment.
func (th *Thread) lost() bool { return th.notice != nil && th.Gone() }

// Read fills into from the thread's memory.
func (th *Thread) Read(address uint64, into []byte) error {
	n, err := th.ID.Read(address, into)
	switch {
	case th.lost():
		return unix.ESRCH
	case err == nil && n < len(into):
		return unix.EFAULT
	default:
		return err
	}
}

// Write copies to the thread's memory.
func (th *Thread) Write(address uint64, data []byte) error {
	if th.lost() {
		return unix.ESRCH
	}
	return th.ID.Write(address, data)
}

// ReadString reads a C string that is no longer than a path.
func (th *Thread) ReadString(address uint64) (text string, err error) {
	n := th.notice
	if n != nil && n.text != "" && n.textAt == address {
		return n.text, nil
	}
	text, err = th.readString(address)
	if n != nil {
		n.text, n.textAt = text, address
	}
	return text, err
}

func (th *Thread) readString(address uint64) (string, error) {
	const page, usual = 4096, 256
	var text []byte
	for size := uint64(usual); len(text) < unix.PathMax; size = page {
		size = min(size, page-address%page)
		th.buffer = slices.Grow(th.buffer[:0], int(size))[:size]
		if err := th.Read(address, th.buffer); err != nil {
			return "", err
		}
		chunk, _, ended := bytes.Cut(th.buffer, []byte{0})
		if ended && len(text)+len(chunk) < unix.PathMax {
			return string(text) + string(chunk), nil
		}
		text, address = append(text, chunk...), address+size
	}
	return "", unix.ENAMETOOLONG
}

// Proc returns the thread's entry of that name in the host's /proc.
func (th *Thread) Proc(name string) string {
	return "/proc/" + strconv.Itoa(int(th.ID)) + name
}

// Status returns the first word after a key of /proc/PID/status.
func Status(pid int, key string) string { return field("/proc/"+strconv.Itoa(pid)+"/status", key) }

// Info returns the first word after a key of a descriptor's fdinfo.
func (th *Thread) Info(fd uint64, key string) string {
	return field(th.Proc("/fdinfo/"+strconv.Itoa(int(int32(fd)))), key)
}

// Flags returns the O_ flags of a descriptor, O_CLOEXEC included.
func (th *Thread) Flags(fd uint64) int {
	flags, _ := strconv.ParseInt(th.Info(fd, "flags"), 8, 0) // One that is closed has none.
	return int(flags)
}

func field(file, key string) string {
	status, _ := os.ReadFile(file) // A process that is gone has no keys.
	_, rest, _ := strings.Cut(string(status), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	word, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	return word
}

// Borrow returns a copy of one of a thread's descriptors.
func Borrow(thread sys.Tracee, fd int) (int, error) {
	pidfd, err := openPidfd(int(thread))
	if err != nil {
		return 0, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// openPidfd names the thread itself, as the first thread of its process may
// have exited. Before Linux 6.9 only a process can be named.
func openPidfd(thread int) (int, error) {
	const pidfdThread = unix.O_EXCL
	if pidfd, err := unix.PidfdOpen(thread, pidfdThread); !errors.Is(err, unix.EINVAL) {
		return pidfd, err
	}
	process, err := strconv.Atoi(Status(thread, "Tgid"))
	if err != nil {
		return 0, unix.ESRCH
	}
	return unix.PidfdOpen(process, 0)
}
