package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// AuditArch is the only architecture whose calls a run may make.
const AuditArch = unix.AUDIT_ARCH_X86_64

// The calls that newer architectures lack.
const (
	Open      = unix.SYS_OPEN
	Creat     = unix.SYS_CREAT
	Mkdir     = unix.SYS_MKDIR
	Mknod     = unix.SYS_MKNOD
	Symlink   = unix.SYS_SYMLINK
	Link      = unix.SYS_LINK
	Unlink    = unix.SYS_UNLINK
	Rmdir     = unix.SYS_RMDIR
	Rename    = unix.SYS_RENAME
	Chmod     = unix.SYS_CHMOD
	Chown     = unix.SYS_CHOWN
	Lchown    = unix.SYS_LCHOWN
	Utime     = unix.SYS_UTIME
	Utimes    = unix.SYS_UTIMES
	Futimesat = unix.SYS_FUTIMESAT
	Fork      = unix.SYS_FORK
	Vfork     = unix.SYS_VFORK
	Uselib    = unix.SYS_USELIB
	Iopl      = unix.SYS_IOPL
	Ioperm    = unix.SYS_IOPERM
)

func (t Tracee) edit(change func(*unix.PtraceRegs)) error {
	var regs unix.PtraceRegs
	if err := t.requestWith(unix.PTRACE_GETREGS, 0, unsafe.Pointer(&regs)); err != nil {
		return err
	}
	change(&regs)
	return t.requestWith(unix.PTRACE_SETREGS, 0, unsafe.Pointer(&regs))
}

// Result returns what is in the register in which t gets the result of a call.
func (t Tracee) Result() (int64, error) {
	var regs unix.PtraceRegs
	err := t.requestWith(unix.PTRACE_GETREGS, 0, unsafe.Pointer(&regs))
	return int64(regs.Rax), err
}

// Skip cancels the call that t is entering, and gives it result.
func (t Tracee) Skip(result int64) error {
	return t.edit(func(r *unix.PtraceRegs) { r.Orig_rax, r.Rax = ^uint64(0), uint64(result) })
}

// Replace changes the call that t is entering.
func (t Tracee) Replace(nr int64, a Args) error {
	return t.edit(func(r *unix.PtraceRegs) { setCall(r, nr, a) })
}

// Finish gives the call that t is leaving a result, and its own number and arguments back.
func (t Tracee) Finish(nr int64, a Args, result int64) error {
	return t.edit(func(r *unix.PtraceRegs) {
		setCall(r, nr, a)
		r.Rax = uint64(result)
	})
}

func setCall(r *unix.PtraceRegs, nr int64, a Args) {
	r.Orig_rax, r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = uint64(nr), a[0], a[1], a[2], a[3], a[4], a[5]
}

// CanRestartCalls says that a tracer can keep a signal from turning into EINTR.
const CanRestartCalls = true

// Interrupted fills in the call that the signal which t is stopped with has
// interrupted, and reports whether there is one that could yet fail with EINTR.
func (t Tracee) Interrupted(call *Call) bool {
	var r unix.PtraceRegs
	err := t.requestWith(unix.PTRACE_GETREGS, 0, unsafe.Pointer(&r))
	*call = Call{Nr: int64(r.Orig_rax), Args: Args{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}}
	return err == nil && call.Nr >= 0 && int64(r.Rax) == RestartUnlessHandled
}
