//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/sys"
)

// maxTerminals is as many as the namespace backend allows.
const maxTerminals = 256

// terminals are the pseudo-terminals that the run has made. Both threads of the broker use them.
type terminals struct {
	mu sync.Mutex
	// devices holds the file of each, by its number. Once a terminal is closed its
	// file is removed, and leads to no later terminal with the same number.
	devices map[int]*decode.Handle
}

func isLinked(device *decode.Handle) bool { return device.ReadStat() == nil && device.Stat.Nlink > 0 }

// make returns the master of a new terminal.
func (t *terminals) make(flags int) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for number, device := range t.devices {
		if !isLinked(device) {
			device.Close()
			delete(t.devices, number)
		}
	}
	if len(t.devices) == maxTerminals {
		return 0, unix.ENOSPC
	}
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return 0, err
	}
	device := &decode.Handle{}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err == nil {
		var fd int64
		fd, err = sys.Numbers(unix.SYS_IOCTL, uint64(master), unix.TIOCGPTPEER, unix.O_PATH|unix.O_CLOEXEC)
		device.FD = int(fd)
	}
	if err != nil {
		unix.Close(master)
		return 0, err
	}
	if t.devices == nil {
		t.devices = map[int]*decode.Handle{}
	}
	t.devices[int(number)].Close() // It may have been closed since the look above.
	t.devices[int(number)] = device
	return master, nil
}

// open opens one of the run's terminals, through the file that was kept and never by its name.
func (t *terminals) open(number, flags int) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.devices[number] == nil {
		return 0, unix.EACCES
	}
	return unix.Open(t.devices[number].Name(), flags, 0)
}

// find returns the number of the run's terminal at a path.
func (t *terminals) find(name string) (number int, found bool) {
	digits, isTerminal := strings.CutPrefix(name, "/dev/pts/")
	number, err := strconv.Atoi(digits)
	t.mu.Lock()
	defer t.mu.Unlock()
	return number, isTerminal && err == nil && t.devices[number] != nil && isLinked(t.devices[number])
}

// owns reports whether a file that has been opened is one of the run's terminals.
func (t *terminals) owns(file *decode.Handle) bool {
	number, found := t.find(file.Path)
	t.mu.Lock()
	defer t.mu.Unlock()
	device := t.devices[number]
	return found && device != nil && device.ID() == file.ID()
}

// NewTerminal returns the master of a terminal that the run may open by name. Any goroutine may call it.
func (b *Broker) NewTerminal() (int, error) {
	return b.terminals.make(unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC)
}

func (t *terminals) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, device := range t.devices {
		device.Close()
	}
	t.devices = nil
}
