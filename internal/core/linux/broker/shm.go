//go:build linux && (amd64 || arm64)

package broker

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
)

// redirectSharedMemory points the C library's semaphores and shared memory at a
// folder of the run's own, where the host's /dev/shm is read-only. It is a
// convenience and enforces nothing: Landlock judges whatever name the kernel reads.
//
// The new name goes below the thread's stack pointer, as a signal frame would.
// Go's stacks have no room there, so only the C library's own calls are touched.
func (t *Tracer) redirectSharedMemory(th *thread) {
	const prefix, redZone = "/dev/shm/", 128
	folder, call := t.plan.View.SharedMemory, th.rule.Path
	if folder == "" || call.Effect != seccomp.Opens && call.Effect != seccomp.Links && call.Effect != seccomp.Removes {
		return
	}
	free := th.call.Stack - redZone
	for _, arg := range []int{call.At.Path, call.To.Path} {
		if arg == seccomp.None || !th.id.HasPrefix(th.call.Args[arg], prefix) {
			return
		}
		whole, _ := th.readString(th.call.Args[arg]) // An unreadable name is left alone.
		name, shared := strings.CutPrefix(whole, prefix)
		if !shared || name == "" || strings.Contains(name, "/") || t.plan.View.CanWrite(whole) {
			return
		}
		moved := folder + "/" + name
		byShmOpen := call.Effect == seccomp.Opens && call.Flags != seccomp.None && th.call.Args[call.Flags]&unix.O_NOFOLLOW != 0
		if !byShmOpen && !strings.HasPrefix(name, "sem.") && !exists(moved) {
			return
		}
		free -= uint64(len(moved)) + 1
		if th.id.Write(free, append([]byte(moved), 0)) == nil {
			th.call.Args[arg] = free
		}
	}
}
