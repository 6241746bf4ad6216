//go:build unix

package cli

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// signalNumber returns the number of a signal as a result names it, or zero.
// A signal that has no name, such as a real-time one, is named by its number.
func signalNumber(name string) int {
	if n, err := strconv.Atoi(strings.TrimPrefix(name, "SIG")); err == nil {
		return n
	}
	return int(unix.SignalNum(name))
}
