//go:build unix

package supervise

import (
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// SignalName returns a name such as SIGSEGV.
func SignalName(number int) string {
	if name := unix.SignalName(syscall.Signal(number)); name != "" {
		return name
	}
	return "SIG" + strconv.Itoa(number)
}
