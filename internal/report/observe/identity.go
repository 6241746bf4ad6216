//go:build linux && (amd64 || arm64)

package observe

import (
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// The causes of denials that no grant lifts, each with the way forward.
const (
	whyOtherIDs   = "only your own user and group exist on this backend, so other groups and ACLs need --backend landlock"
	why32Bit      = "the filter checks only 64-bit calls, so use a 64-bit build"
	whyNamespaces = "a sandbox or container cannot start inside a run, so turn the inner one off"
	whyTracer     = "this backend traces every process itself, so a tracer needs --backend namespace --observe off"
)

// whyRefused explains a refused call for which there is no hint.
func whyRefused(rule *seccomp.Rule) string {
	switch {
	case rule.Hint != "":
	case rule.Name == "ptrace":
		return whyTracer
	case rule.Name == "clone(namespace)", rule.Name == "unshare", rule.Name == "setns":
		return whyNamespaces
	}
	return ""
}

// reviewUnmapped reports a change that failed with EINVAL because it names an id
// which the run's user namespace lacks. It returns the errno to show: a change
// that is not the caller's to make fails as it does outside.
func (r *reporter) reviewUnmapped(th *ptrace.Thread, call *seccomp.PathCall) syscall.Errno {
	if !call.Effect.Metadata() {
		return unix.EINVAL
	}
	op := decode.ReadFileOp(th, call)
	if op.FlagBits&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 || !r.namesUnmapped(th, op) {
		return unix.EINVAL
	}
	file, err := decode.Open(th, op.Target)
	if err != nil {
		return unix.EINVAL
	}
	defer file.Close()
	if !owns(file.Stat) || op.Effect == seccomp.SetOwner && !r.canSetMetadata(th, op, file.Stat) {
		return unix.EPERM
	}
	r.ledger.Add(plan.Denial{Op: plan.OpMetadata, Target: file.Path, Why: whyOtherIDs})
	return unix.EINVAL
}

// namesUnmapped reports whether a call names a user or a group that does not exist in the run.
func (r *reporter) namesUnmapped(th *ptrace.Thread, op *decode.FileOp) bool {
	if op.Effect != seccomp.SetOwner && op.Effect != seccomp.SetAttribute {
		return false
	}
	var user, group uint32
	switch r.plan.Isolation.Privilege {
	case plan.MapToSelf:
		user, group = uint32(unix.Geteuid()), uint32(unix.Getegid())
	case plan.MapToRoot:
	default:
		return false
	}
	if op.Effect == seccomp.SetOwner {
		other := func(id uint64, own uint32) bool { return int32(id) != -1 && uint32(id) != own }
		return other(op.Operand(0), user) || other(op.Operand(1), group)
	}
	const headerSize, entrySize, namedUser, namedGroup = 4, 8, 2, 8
	acl := readACL(th, op)
	for at := headerSize; at+entrySize <= len(acl); at += entrySize {
		tag, id := binary.LittleEndian.Uint16(acl[at:]), binary.LittleEndian.Uint32(acl[at+4:])
		if tag == namedUser && id != user || tag == namedGroup && id != group {
			return true
		}
	}
	return false
}

// readACL returns the access control list that a call sets, if it sets one.
func readACL(th *ptrace.Thread, op *decode.FileOp) []byte {
	const maxValue = 64 << 10
	name, err := th.ReadString(op.Operand(0))
	if err != nil || !strings.HasPrefix(name, "system.posix_acl_") {
		return nil
	}
	value := [2]uint64{op.Operand(1), op.Operand(2)} // Its address and its size.
	if op.Nr == unix.SYS_SETXATTRAT && th.Read(op.Operand(1), sys.View(&value)) != nil {
		return nil
	}
	acl := make([]byte, min(uint32(value[1]), maxValue))
	if th.Read(value[0], acl) != nil {
		return nil
	}
	return acl
}

// reviewCrash reports a 32-bit program. The filter fails all its calls unseen,
// even the one that exits, so a fault is the first sign of it.
func (r *reporter) reviewCrash(th *ptrace.Thread, signal syscall.Signal) {
	if !slices.Contains([]syscall.Signal{unix.SIGSEGV, unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE}, signal) {
		return
	}
	program, err := os.Open(th.Proc("/exe"))
	if err != nil {
		return
	}
	defer program.Close()
	var start [5]byte
	if _, err := io.ReadFull(program, start[:]); err == nil && string(start[:]) == "\x7fELF\x01" {
		r.ledger.Add(plan.Denial{Op: plan.OpSyscall, Target: "(32-bit)", Why: why32Bit})
	}
}
