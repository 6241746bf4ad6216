//go:build linux && (amd64 || arm64)

package ptrace

import (
	"bytes"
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
	// waits is set for a thread that waits for the listener, and is not stopped.
	waits  func() bool
	buffer []byte
}

// Gone reports that the thread has been killed since it stopped, so that nothing of it can be read.
func (th *Thread) Gone() bool {
	if th.waits != nil {
		return !th.waits()
	}
	return th.ID.ReadCall(new(sys.Call)) != nil
}

// Descriptor returns the entry in /proc of the descriptor that an argument names.
func (th *Thread) Descriptor(fd uint64) string { return th.Proc("/fd/" + strconv.Itoa(int(int32(fd)))) }

// Read fills into from the thread's memory.
func (th *Thread) Read(address uint64, into []byte) error {
	n, err := th.ID.Read(address, into)
	if err == nil && n < len(into) {
		return unix.EFAULT
	}
	return err
}

// ReadString reads a C string that is no longer than a path.
func (th *Thread) ReadString(address uint64) (string, error) {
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
func Status(pid int, key string) string {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // A process that is gone has no keys.
	_, rest, _ := strings.Cut(string(status), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	word, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	return word
}
