//go:build linux && (amd64 || arm64)

package forkvm

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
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

// withholdMemory keeps from forks what no child uses, which is all but the
// program's code, the arena and a little stack. A fork then copies next to
// nothing, and this process does not fault on each page that it writes afterwards.
// Each of its three steps spares a launcher 40 to 80 page faults a run, of 250.
func withholdMemory(arena unsafe.Pointer) {
	if withheld {
		return
	}
	withheld = true
	const low, high = 1 << 32, 1 << 47
	var robustList, size uintptr
	_, _, errno := unix.RawSyscall(unix.SYS_GET_ROBUST_LIST, 0, uintptr(unsafe.Pointer(&robustList)), uintptr(unsafe.Pointer(&size)))
	// The kernel writes to a C library's thread, and a relocated image lies among the other mappings.
	// The rest is known to work only on x86-64.
	if runtime.GOARCH != "amd64" || errno != 0 || robustList != 0 || reflect.ValueOf(withholdMemory).Pointer() >= low {
		start, size := heapBlock()
		advise(start, size, unix.MADV_DONTFORK)
		return
	}
	advise(low, uintptr(arena)-low, unix.MADV_DONTFORK)
	advise(uintptr(arena)+ArenaSize, high-uintptr(arena)-ArenaSize-4096, unix.MADV_DONTFORK)
	if !instrumented() {
		withholdVariables()
	}
}

// instrumented reports whether the compiler may have added counters to the child's code.
// A test binary may have them for coverage or fuzzing, whatever its settings say.
func instrumented() bool {
	info, ok := debug.ReadBuildInfo()
	return !ok || strings.HasSuffix(info.Path, ".test") || slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return slices.Contains([]string{"-cover", "-race", "-asan", "-msan", "-gcflags"}, s.Key)
	})
}

// withholdVariables finds the program's writable segments in its ELF headers.
func withholdVariables() {
	const atHeaders, atHeaderCount, loaded, writable = 3, 5, 1, 2
	type header struct {
		kind, flags            uint32
		_, address, _, _, size uintptr
		_                      uintptr
	}
	var first *header
	var count uintptr
	vector, _ := unix.Auxv() // Without it nothing more is withheld.
	for i, entry := range vector {
		switch entry[0] {
		case atHeaders:
			first = *(**header)(unsafe.Pointer(&vector[i][1]))
		case atHeaderCount:
			count = entry[1]
		}
	}
	for _, h := range unsafe.Slice(first, count) {
		if h.kind == loaded && h.flags&writable != 0 {
			advise(h.address, h.size, unix.MADV_DONTFORK)
		}
	}
}
