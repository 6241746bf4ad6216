//go:build linux && (amd64 || arm64)

package broker

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// read fills into from the thread's memory.
func (th *thread) read(address uint64, into []byte) error {
	n, err := th.id.Read(address, into)
	if err == nil && n < len(into) {
		return unix.EFAULT
	}
	return err
}

// readString reads a C string that is no longer than a path.
func (th *thread) readString(address uint64) (string, error) {
	const page, usual = 4096, 256
	var text []byte
	for size := uint64(usual); len(text) < unix.PathMax; size = page {
		chunk := make([]byte, min(size, page-address%page))
		if err := th.read(address, chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			text = append(text, chunk[:end]...)
			if len(text) < unix.PathMax {
				return string(text), nil
			}
			break
		}
		text, address = append(text, chunk...), address+uint64(len(chunk))
	}
	return "", unix.ENAMETOOLONG
}

// proc returns the thread's entry of that name in the host's /proc.
func (th *thread) proc(name string) string {
	return "/proc/" + strconv.Itoa(int(th.id)) + name
}

// statusOf returns the first word after a key of /proc/PID/status.
func statusOf(pid int, key string) string {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // A process that is gone has no keys.
	_, rest, _ := strings.Cut(string(status), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	word, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	return word
}

// boundBy reports whether the run's limit is in force, and not a lower one of the program's own.
func (th *thread) boundBy(resource int, limit int64) bool {
	var own unix.Rlimit
	return limit != 0 && (unix.Prlimit(int(th.id), resource, nil, &own) != nil || own.Cur >= uint64(limit)-1) // Go keeps one file in hand.
}

// overAddressSpace tells the limit from the other reasons for which a mapping fails.
func (t *Tracer) overAddressSpace(th *thread) bool {
	size := th.call.Args[1]
	if th.call.Nr == unix.SYS_MREMAP {
		size = th.call.Args[2] - min(size, th.call.Args[2])
	}
	mapped, err := strconv.ParseUint(statusOf(int(th.id), "VmSize"), 10, 64)
	return err != nil || size/1024+mapped >= uint64(t.plan.Limits.AddressSpace)/1024
}
