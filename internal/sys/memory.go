//go:build linux && (amd64 || arm64)

package sys

import (
	"reflect"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	// forking guards withheld, and the advice on the stack of a thread that forks.
	forking  sync.Mutex
	withheld bool
)

func advise(start, size uintptr, advice uintptr) {
	_, _, _ = unix.RawSyscall(unix.SYS_MADVISE, start, size, advice) // A range with holes in it fails, after the rest is done.
}

// heapBlock returns the block of address space in which Go keeps this goroutine's stack.
func heapBlock() (start, size uintptr) {
	const blockSize = 64 << 20
	var local byte
	return uintptr(unsafe.Pointer(&local)) &^ (blockSize - 1), blockSize
}

// withholdMemory keeps from forks what no puppet uses, which is all but the
// program's image, the arena and a little stack. A fork then copies next to
// nothing, and this process does not fault on each page that it writes afterwards.
func withholdMemory(arena unsafe.Pointer) {
	if withheld {
		return
	}
	withheld = true
	const low, high = 1 << 32, 1 << 47
	var robustList, size uintptr
	_, _, errno := unix.RawSyscall(unix.SYS_GET_ROBUST_LIST, 0, uintptr(unsafe.Pointer(&robustList)), uintptr(unsafe.Pointer(&size)))
	// The kernel writes to a C library's thread, and a relocated image lies among the other mappings.
	if errno != 0 || robustList != 0 || reflect.ValueOf(withholdMemory).Pointer() >= low {
		start, size := heapBlock()
		advise(start, size, unix.MADV_DONTFORK)
		return
	}
	advise(low, uintptr(arena)-low, unix.MADV_DONTFORK)
	advise(uintptr(arena)+ArenaSize, high-uintptr(arena)-ArenaSize-4096, unix.MADV_DONTFORK)
}

// IgnoreChildSignals spares this process a signal, and Go's handler for it, each
// time that a tracee stops. Waiting for children works as before.
func IgnoreChildSignals() {
	var defaultAction [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0) // Only a saving.
}
