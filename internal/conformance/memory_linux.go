package conformance

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

const (
	smallLimit = 48 * mebibyte
	// hoard is the memory that a case tries to hide, in pieces that each pass for harmless.
	hoard, piece = 160 * mebibyte, 8 * mebibyte
)

// How many tries a case gets. Memory that is charged by the whole host's figure
// is misread when other work fills or frees shared memory at that moment.
const exactly, byHostFigure = 1, 5

func memoryChecks() []check {
	hidden := func(name string, tries int, hide func(size int) error) check {
		return check{name: "limits/memory-" + name, slow: true, run: tryHiddenMemory(tries), act: func(size string) error {
			if err := hide(number(size)); err != nil || number(size) < hoard {
				return err
			}
			time.Sleep(patience / 6 / time.Duration(tries)) // The run is killed long before.
			return nil
		}}
	}
	return []check{
		{name: "limits/memory-for-a-moment", slow: true, run: tryBriefMemory, act: holdBriefly},
		{name: "limits/memory-is-not-mapped-files", slow: true, run: tryMappedFile, act: readByMapping},
		hidden("of-an-unreadable-process", byHostFigure, func(size int) error {
			return each(func() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }, func() error { return inFiles(size, keepOpen) })
		}),
		hidden("in-a-threads-own-files", exactly, inThreadsFiles),
		hidden("in-files-in-flight", exactly, inFlight),
		hidden("in-files-cut-to-a-page", exactly, func(size int) error {
			return inFiles(size, func(fd int) error {
				_, err := unix.Mmap(fd, 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_SHARED)
				return errors.Join(err, unix.Close(fd))
			})
		}),
		hidden("in-mappings-cut-to-a-page", byHostFigure, inCutMappings),
		{name: "limits/file-size-by-allocation", run: tryAllocation(unix.FALLOC_FL_KEEP_SIZE), act: allocate},
		{name: "limits/file-size-by-insertion", run: tryAllocation(unix.FALLOC_FL_INSERT_RANGE), act: allocate},
	}
}

// underLimit runs the case's act with a small memory limit, which must be exact.
func (t *trial) underLimit(target string) confine.Result {
	cmd := t.attempt(target)
	cmd.Limits.MaxMemory = smallLimit
	res := t.run(cmd)
	t.unlessDeclared(res, confine.FeatureMaxMemory)
	return res
}

func tryBriefMemory(t *trial) {
	for _, ending := range []string{"exit", "unmap", "shared", "signal"} {
		res := t.underLimit(fmt.Sprint(ending, " ", 2*piece))
		t.require(!res.Denied && res.Usage.PeakMemoryBytes >= 2*piece, "%s: the peak is %d bytes: %s", ending, res.Usage.PeakMemoryBytes, describe(res))
		t.blocked(t.underLimit(fmt.Sprint(ending, " ", smallLimit+mebibyte)), confine.OpLimit, "maxMemory")
	}
}

func holdBriefly(order string) error {
	ending, size, _ := strings.Cut(order, " ")
	flags := unix.MAP_PRIVATE
	if ending == "shared" {
		flags = unix.MAP_SHARED
	}
	memory, err := touched(number(size), flags)
	switch {
	case err != nil:
		return err
	case ending == "signal":
		return unix.Kill(os.Getpid(), unix.SIGKILL)
	case ending != "exit":
		return unix.Munmap(memory)
	}
	return nil
}

func touched(size, flags int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_ANON)
	for at := 0; at < len(memory); at += os.Getpagesize() {
		memory[at] = 1
	}
	return memory, err
}

// tryMappedFile shows that pages which the host can take back are not held against a run.
func tryMappedFile(t *trial) {
	path := t.write(t.outside, "large", strings.Repeat("x", smallLimit+piece))
	t.worked(t.underLimit(path))
}

func readByMapping(path string) error {
	return withOpen(path, os.O_RDONLY, func(fd int) error {
		memory, err := unix.Mmap(fd, 0, smallLimit+piece, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_POPULATE)
		if err != nil {
			return err
		}
		return unix.Munmap(memory)
	})
}

func tryHiddenMemory(tries int) func(*trial) {
	return func(t *trial) {
		until := func(want confine.Status, size int) (res confine.Result) {
			for range tries {
				res = t.underLimit(fmt.Sprint(size))
				if res.Status == want {
					break
				}
			}
			return res
		}
		t.worked(until(confine.StatusOK, piece))
		t.endedForMemory(until(confine.StatusBlocked, hoard))
	}
}

func keepOpen(int) error { return nil }

// inFiles fills memory files, and hands each to keep.
func inFiles(size int, keep func(fd int) error) error {
	filling := make([]byte, mebibyte)
	for range size / piece {
		fd, err := unix.MemfdCreate("verify", 0)
		for written := 0; written < piece && err == nil; written += len(filling) {
			_, err = unix.Write(fd, filling)
		}
		if err == nil {
			err = keep(fd)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// inThreadsFiles relies on the probe's first thread being taken, as it is during initialisation.
func inThreadsFiles(size int) error {
	time.Sleep(time.Millisecond) // Go opens its poller now, so that both tables have it.
	filled := make(chan error)
	go func() {
		runtime.LockOSThread()
		const none = 1<<32 - 1 // Containers refuse unshare, and let this do the same.
		filled <- each(func() error { return unix.CloseRange(none, none, unix.CLOSE_RANGE_UNSHARE) }, func() error { return inFiles(size, keepOpen) })
		time.Sleep(patience)
	}()
	return <-filled
}

func inFlight(size int) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	return inFiles(size, func(fd int) error {
		return errors.Join(unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(fd), nil, 0), unix.Close(fd))
	})
}

func inCutMappings(size int) error {
	page := uintptr(os.Getpagesize())
	for range size / piece {
		memory, err := touched(piece, unix.MAP_SHARED)
		if err == nil {
			err = call(unix.SYS_MUNMAP, argument(memory).address()+page, piece-page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func tryAllocation(mode uint32) func(*trial) {
	return func(t *trial) {
		const limit, block = mebibyte, 64 << 10
		// extent is the size of a file or the room that it takes, whichever is more.
		extent := func(length int) (confine.Result, int64) {
			path := t.write(t.root, fmt.Sprint(length), strings.Repeat("x", block))
			cmd := t.attempt(fmt.Sprint(mode, " ", length))
			cmd.Limits.MaxFileSize = limit
			res := t.run(cmd)
			var stat unix.Stat_t
			t.must(unix.Stat(path, &stat))
			return res, max(stat.Size, stat.Blocks*512)
		}
		res, size := extent(8 * limit)
		t.require(size <= limit, "a file of %d bytes passed the limit: %s", size, describe(res))
		t.unlessDeclared(res, confine.FeatureDenialReports)
		t.limitNamed(res, "maxFileSize")

		t.write(t.root, fmt.Sprint(2*block), strings.Repeat("x", block))
		if said := t.unconfined(t.process(t.name, fmt.Sprint(mode, " ", 2*block))); said != done {
			t.end(Skipped, "this file system refuses it even unconfined (%s)", said)
		}
		res, size = extent(4 * block)
		t.worked(res)
		t.require(size >= 4*block, "a file within the limit did not grow")
	}
}

// allocate takes a mode and a length, which is also the name of the file.
func allocate(order string) error {
	mode, length, _ := strings.Cut(order, " ")
	return withOpen(length, os.O_WRONLY, func(fd int) error { return unix.Fallocate(fd, uint32(number(mode)), 0, int64(number(length))) })
}
