//go:build linux || darwin

package engine

import "golang.org/x/sys/unix"

// stackFits reports whether the caller's hard limit, which no run can raise, allows a stack of that size.
func stackFits(size int64) bool {
	var own unix.Rlimit
	return size == 0 || unix.Getrlimit(unix.RLIMIT_STACK, &own) == nil && uint64(size) <= own.Max
}

// OwnStack is the stack of a run that sets none, or zero if it has no bound.
func OwnStack() int64 {
	var own unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_STACK, &own) // Unknown is shown as no bound.
	return max(int64(own.Cur), 0)
}
