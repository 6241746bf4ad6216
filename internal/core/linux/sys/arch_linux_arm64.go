package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// AuditArch is the only architecture whose calls a run may make.
const AuditArch = unix.AUDIT_ARCH_AARCH64

// The calls that this architecture lacks have negative numbers.
const (
	Open = -1 - iota
	Creat
	Mkdir
	Mknod
	Symlink
	Link
	Unlink
	Rmdir
	Rename
	Chmod
	Chown
	Lchown
	Utime
	Utimes
	Futimesat
	Fork
	Vfork
	Uselib
	Iopl
	Ioperm
)

func (t Tracee) registers(request int, set uintptr, data []byte) error {
	vector := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	return t.requestWith(request, set, unsafe.Pointer(&vector))
}

func (t Tracee) setArgs(args []uint64) error {
	var regs unix.PtraceRegs
	if err := t.registers(unix.PTRACE_GETREGSET, unix.NT_PRSTATUS, View(&regs)); err != nil {
		return err
	}
	copy(regs.Regs[:], args)
	return t.registers(unix.PTRACE_SETREGSET, unix.NT_PRSTATUS, View(&regs))
}

func (t Tracee) setCall(nr int64, args []uint64) error {
	const systemCallSet = 0x404 // NT_ARM_SYSTEM_CALL
	if err := t.registers(unix.PTRACE_SETREGSET, systemCallSet, Bytes(int32(nr))); err != nil {
		return err
	}
	return t.setArgs(args)
}

// Result returns what is in the register in which t gets the result of a call.
func (t Tracee) Result() (int64, error) {
	var regs unix.PtraceRegs
	err := t.registers(unix.PTRACE_GETREGSET, unix.NT_PRSTATUS, View(&regs))
	return int64(regs.Regs[0]), err
}

// Skip cancels the call that t is entering, and gives it result.
func (t Tracee) Skip(result int64) error { return t.setCall(-1, []uint64{uint64(result)}) }

// Replace changes the call that t is entering.
func (t Tracee) Replace(nr int64, a Args) error { return t.setCall(nr, a[:]) }

// Finish gives the call that t is leaving a result, and its own arguments back.
// The number is still in its register.
func (t Tracee) Finish(_ int64, a Args, result int64) error {
	a[0] = uint64(result)
	return t.setArgs(a[:])
}

// CanRestartCalls is false, as the kernel settles an interrupted call's fate before a tracer sees the signal.
const CanRestartCalls = false

// Interrupted finds no call that a tracer could restart.
func (Tracee) Interrupted(*Call) bool { return false }
