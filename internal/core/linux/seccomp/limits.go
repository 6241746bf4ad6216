//go:build linux && (amd64 || arm64)

package seccomp

import "golang.org/x/sys/unix"

// limits adds the calls that the kernel's own limits, or a sample, would miss.
func (b *builder) limits() {
	if b.BoundFiles {
		// Where no tracer can vet them, programs take the errno for a file system without these modes.
		vet := Rule{Nr: unix.SYS_FALLOCATE, Do: VetAllocation, Errno: unix.EOPNOTSUPP, Why: "these modes ignore the file-size limit"}
		b.add(vet, masked(1, unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE, unix.FALLOC_FL_KEEP_SIZE))
		b.add(vet, anyOf(1, unix.FALLOC_FL_INSERT_RANGE))
	}
	if !b.WatchMemory {
		return
	}
	measure := func(nr int64, when ...Cond) { b.add(Rule{Nr: nr, Do: Measure}, when...) }
	const large = 256 << 10
	for _, size := range []Cond{anyOf(1, ^uint32(large-1)), high(isNot(1, 0))} {
		measure(unix.SYS_MUNMAP, size)
		measure(unix.SYS_MADVISE, size, is(2, unix.MADV_DONTNEED))
		if !b.WatchMappings {
			measure(unix.SYS_MMAP, size, anyOf(3, unix.MAP_FIXED))
		}
	}
	measure(unix.SYS_MEMFD_CREATE)
	// The meter hears of a call whichever rule sends it to the tracer.
	if !b.WatchMappings {
		measure(unix.SYS_MMAP, anyOf(3, unix.MAP_SHARED))
	}
	if !b.WatchReads {
		measure(unix.SYS_EXECVE)
		measure(unix.SYS_EXECVEAT)
	}
	if !b.SharedHost {
		measure(unix.SYS_SHMGET)
	}
}
