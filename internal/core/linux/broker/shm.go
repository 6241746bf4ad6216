//go:build linux && (amd64 || arm64)

package broker

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
)

// redirectSharedMemory points the C library's semaphores and shared memory at a
// folder of the run's own, where the host's /dev/shm is read-only. It is a
// convenience and enforces nothing: Landlock checks whatever name the kernel reads.
//
// The new name goes below the thread's stack pointer, as a signal frame would.
// Go's stacks have no room there, so only the C library's own calls are touched.
func (b *Broker) redirectSharedMemory(th *ptrace.Thread, rule *seccomp.Rule) {
	const prefix, redZone = "/dev/shm/", 128
	folder, call := b.plan.View.SharedMemory, rule.Path
	if folder == "" || call.Effect != seccomp.Opens && call.Effect != seccomp.Links && call.Effect != seccomp.Removes {
		return
	}
	free := th.Call.Stack - redZone
	for _, arg := range []int{call.At.Path, call.To.Path} {
		if arg == seccomp.None || !th.ID.HasPrefix(th.Call.Args[arg], prefix) {
			return
		}
		whole, _ := th.ReadString(th.Call.Args[arg]) // An unreadable name is left alone.
		name, shared := strings.CutPrefix(whole, prefix)
		if !shared || name == "" || strings.Contains(name, "/") || b.plan.View.CanWrite(whole) {
			return
		}
		moved := folder + "/" + name
		byShmOpen := call.Effect == seccomp.Opens && call.Flags != seccomp.None && th.Call.Args[call.Flags]&unix.O_NOFOLLOW != 0
		if !byShmOpen && !strings.HasPrefix(name, "sem.") && !decode.Exists(moved) {
			return
		}
		free -= uint64(len(moved)) + 1
		if th.Write(free, append([]byte(moved), 0)) == nil {
			th.Call.Args[arg] = free
		}
	}
}
