//go:build linux && (amd64 || arm64)

package sys

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Read copies from t's memory, and returns how much it could.
func (t Tracee) Read(address uint64, into []byte) (int, error) {
	n, err := t.transfer(unix.ProcessVMReadv, address, into)
	if !refused(err) {
		return n, err
	}
	if err := t.checkProtection(address, len(into), 'r'); err != nil {
		return 0, err
	}
	return t.force(unix.Pread, unix.O_RDONLY, address, into)
}

// HasPrefix reports whether t's memory at address starts with prefix. It is
// cheaper than Read, and may look at a page that t itself cannot read.
func (t Tracee) HasPrefix(address uint64, prefix string) bool {
	head := make([]byte, len(prefix))
	n, err := t.transfer(unix.ProcessVMReadv, address, head)
	if refused(err) {
		n, err = t.force(unix.Pread, unix.O_RDONLY, address, head)
	}
	return err == nil && string(head[:n]) == prefix
}

// Write copies to t's memory.
func (t Tracee) Write(address uint64, data []byte) error {
	n, err := t.transfer(unix.ProcessVMWritev, address, data)
	if refused(err) {
		if err := t.checkProtection(address, len(data), 'w'); err != nil {
			return err
		}
		n, err = t.force(unix.Pwrite, unix.O_WRONLY, address, data)
	}
	if err == nil && n < len(data) {
		return unix.EFAULT
	}
	return err
}

func (t Tracee) transfer(call func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), address uint64, data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	local := []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}
	return call(int(t), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
}

// refused covers the answers of a container's filter, and of a kernel built without the call.
func refused(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOSYS)
}

// force transfers through /proc/PID/mem, which ignores page protections. Its
// errors are those that transfer would give.
func (t Tracee) force(call func(int, []byte, int64) (int, error), mode int, address uint64, data []byte) (int, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(int(t))+"/mem", mode|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, unix.EPERM
	}
	defer unix.Close(fd)
	n, err := call(fd, data, int64(address))
	if err != nil {
		return 0, unix.EFAULT
	}
	return n, nil
}

// checkProtection fails unless every page of a range has a permission of /proc/PID/maps.
// It runs for each access, so it parses little and stops as soon as it can.
func (t Tracee) checkProtection(address uint64, size int, permission rune) error {
	maps, err := unix.Open("/proc/"+strconv.Itoa(int(t))+"/maps", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return unix.EPERM
	}
	file := os.NewFile(uintptr(maps), "maps")
	defer file.Close()
	lines := bufio.NewScanner(file)
	for next := address; next-address < uint64(size); {
		if !lines.Scan() {
			return unix.EFAULT
		}
		from, rest, _ := bytes.Cut(lines.Bytes(), []byte("-"))
		to, rest, _ := bytes.Cut(rest, []byte(" "))
		permissions, _, _ := bytes.Cut(rest, []byte(" "))
		end, err := strconv.ParseUint(string(to), 16, 64)
		if err != nil || end <= next {
			continue
		}
		start, err := strconv.ParseUint(string(from), 16, 64)
		if err != nil || start > next || !bytes.ContainsRune(permissions, permission) {
			return unix.EFAULT
		}
		next = end
	}
	return nil
}

// Mapping is a line of /proc/PID/maps.
type Mapping struct {
	Start, End  uint64
	Permissions string
	Inode       uint64
	// Path is the mapped file's, if there is one. A newline in it appears as \012.
	Path string
}

// Mappings lists a process's mappings, in order of address.
func Mappings(pid int) ([]Mapping, error) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/maps")
	if err != nil {
		return nil, err
	}
	var mappings []Mapping
	for line := range strings.Lines(string(text)) {
		var m Mapping
		var offset, device string
		if _, err := fmt.Sscanf(line, "%x-%x %s %s %s %d", &m.Start, &m.End, &m.Permissions, &offset, &device, &m.Inode); err != nil {
			return nil, err
		}
		if at := strings.IndexByte(line, '/'); at >= 0 {
			m.Path = strings.TrimSuffix(line[at:], "\n")
		}
		mappings = append(mappings, m)
	}
	return mappings, nil
}

// MappedPath returns the path of a readable file as a mapping of it shows, or nothing.
func MappedPath(fd int) string {
	page, err := unix.MmapPtr(fd, 0, nil, 1, unix.PROT_NONE, unix.MAP_PRIVATE)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.MunmapPtr(page, 1) }() // It fails only for an address that is not a page's.
	mappings, _ := Mappings(os.Getpid())           // Without them there is no path.
	for _, m := range mappings {
		if m.Start == uint64(uintptr(page)) {
			return m.Path
		}
	}
	return ""
}
