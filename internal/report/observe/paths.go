//go:build linux && (amd64 || arm64)

package observe

import (
	"errors"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report"
	"github.com/confine/confine/internal/report/hint"
)

// reviewPath records a denial if the sandbox is why a call on a path failed.
func (r *reporter) reviewPath(th *ptrace.Thread, call *seccomp.PathCall, errno syscall.Errno) {
	switch errno {
	case unix.EROFS, unix.EACCES, unix.EPERM, unix.EBUSY, unix.EXDEV:
		r.reviewFileOp(th, decode.ReadFileOp(th, call), errno)
	case unix.ENOTDIR:
		r.reviewMaskedLink(th, call)
	case unix.ENOENT:
		r.reviewMissingDevice(th, call)
	case unix.EMFILE:
		if boundBy(th, unix.RLIMIT_NOFILE, r.plan.Limits.OpenFiles) {
			r.Reached(plan.MaxOpenFiles)
		}
	default:
	}
}

func kind(op *decode.FileOp) plan.Op {
	switch {
	case op.Effect.Metadata():
		return plan.OpMetadata
	case op.Effect == seccomp.Runs, op.Effect == seccomp.Opens && op.FlagBits&seccomp.Writing == 0:
		return plan.OpRead
	default:
		return plan.OpWrite
	}
}

func (r *reporter) reviewFileOp(th *ptrace.Thread, op *decode.FileOp, errno syscall.Errno) {
	// To refuse a file, the kernel found its folder. If the walk did not, it went astray.
	astray := errors.Is(op.Target.Err, unix.ENOENT) && (errno == unix.EROFS || errno == unix.EACCES) && !plan.Within(op.Target.Path, "/proc")
	if astray || op.Target.Path == "" || op.To.Path != seccomp.None && op.NewName.Path == "" {
		r.denyUnknown(th, kind(op))
		return
	}
	if !path.IsAbs(op.Target.Path) {
		return
	}
	if kind(op) == plan.OpRead {
		if errno == unix.EACCES && r.plan.Guards.WatchReads {
			r.reviewRead(th, op)
		}
		return
	}
	refused := slices.DeleteFunc(changes(op), func(c change) bool { return r.permits(c) })
	if len(refused) == 0 && errno == unix.EROFS && !readOnly(op.Target.Path) {
		// Another thread has changed the name since the kernel read it.
		r.denyUnknown(th, kind(op))
	}
	switch {
	case len(refused) == 0 && errno == unix.EXDEV && r.renamesLowerFolder(op):
		// The overlay decides, after the run, whether the command did without.
		r.ledger.Add(plan.Denial{Op: plan.OpWrite, Target: op.Target.Path, Tolerated: true, Hint: hint.CopyOverlay})
	case len(refused) == 0 || !r.worksOutside(th, op):
	case op.Effect == seccomp.Links && !refused[0].entry:
		// No grant lets a link cross mounts. Git tries it on read-only objects, and then copies them.
		source, _ := decode.Lstat(op.Target.Path)
		r.ledger.Add(plan.Denial{Op: plan.OpWrite, Target: op.Target.Path, Tolerated: source.Mode&0o222 == 0 && report.Match("objects", op.Target.Path)})
	case op.Effect == seccomp.Opens && op.FlagBits&(unix.O_CREAT|unix.O_TRUNC) == 0 && report.Match("/proc/*/clear_refs", op.Target.Path):
		// Chromium asks so whether it can reset its peak memory, and does without.
		r.ledger.Add(plan.Denial{Op: plan.OpWrite, Target: op.Target.Path, Tolerated: true})
	case isOptionalGitLock(th, op):
		r.ledger.Add(plan.Denial{Op: plan.OpWrite, Target: op.Target.Path, Tolerated: true})
	default:
		r.deny(kind(op), refused[0].target, r.writeHint(refused[0]))
	}
}

// reviewMaskedLink reports a path through a hidden link to a folder, which a mask shows as a file.
func (r *reporter) reviewMaskedLink(th *ptrace.Thread, call *seccomp.PathCall) {
	if !r.plan.Isolation.Namespaced() {
		return
	}
	op := decode.ReadFileOp(th, call)
	if _, hidden := plan.Covering(r.plan.View.Hidden, op.Target.Path); hidden {
		r.reviewFileOp(th, op, unix.EACCES)
	}
}

// change is one thing that a call needs to be allowed.
type change struct {
	target string
	// entry says that the target's name in its folder changes, not the file.
	entry bool
}

func changes(op *decode.FileOp) []change {
	switch op.Effect {
	case seccomp.Creates, seccomp.Removes:
		return []change{{op.Target.Path, true}}
	case seccomp.Renames:
		return []change{{op.NewName.Path, true}, {op.Target.Path, true}}
	case seccomp.Links:
		return []change{{op.NewName.Path, true}, {op.Target.Path, false}}
	default:
		_, exists := decode.Lstat(op.Target.Path)
		return []change{{op.Target.Path, !exists}}
	}
}

func (r *reporter) permits(c change) bool {
	view := &r.plan.View
	if !c.entry {
		return view.CanWrite(c.target)
	}
	holds := func(in plan.Restriction) bool { return plan.Within(in.Path, c.target) }
	return view.CanWrite(c.target) && view.CanWrite(path.Dir(c.target)) &&
		!slices.ContainsFunc(view.Protected, holds) && !slices.ContainsFunc(view.Hidden, holds)
}

func (r *reporter) writeHint(c change) string {
	view := &r.plan.View
	grant := c.target
	if c.entry {
		grant = path.Dir(grant)
	}
	if _, hidden := plan.Covering(view.Hidden, c.target); hidden {
		return ""
	}
	if rule, protected := plan.Covering(view.Protected, c.target); protected {
		if !rule.Builtin {
			return ""
		}
		return plan.Flag("--write", rule.Path)
	}
	switch {
	case isDevice(c.target) && !c.entry:
		return r.deviceHint(c.target)
	case grant == "/tmp" && r.plan.Isolation.Namespaced() && !decode.Exists(c.target):
		return "--private-tmp"
	case grant == "/", grant == "/dev", view.CanWrite(grant), plan.WithinAny(grant, []string{"/proc", "/sys"}):
		return ""
	default:
		return plan.Flag("--write", grant)
	}
}

func (r *reporter) deviceHint(device string) string {
	if !r.plan.Isolation.Namespaced() || device == "/dev/ptmx" || plan.Within(device, "/dev/pts") {
		return ""
	}
	return plan.Flag("--allow-device", device)
}

func (r *reporter) reviewRead(th *ptrace.Thread, op *decode.FileOp) {
	if op.Effect == seccomp.Runs {
		op = &decode.FileOp{PathCall: op.PathCall, Target: r.firstUnreadable(th, op.Target)}
	}
	view, target := &r.plan.View, op.Target.Path
	if _, own := r.processEntry(target); own || !canRead(r.onHost(th, op)) && !r.matchedInLayer(target) {
		return
	}
	hint := plan.Flag("--read", target)
	switch rule, hidden := plan.Covering(view.Hidden, target); {
	case isDevice(target):
		hint = r.deviceHint(target)
	case hidden && !rule.Builtin, plan.Within(target, "/proc"):
		hint = ""
	case r.mayRead(target):
		return
	}
	r.deny(plan.OpRead, target, hint)
}

// mayRead reports whether the policy lets the run read name.
func (r *reporter) mayRead(name string) bool {
	if _, hidden := plan.Covering(r.plan.View.Hidden, name); hidden {
		return false
	}
	return !r.plan.Landlock.LimitReads || slices.ContainsFunc(r.plan.Landlock.Rules, func(rule plan.PathRule) bool {
		return rule.Access&plan.Read != 0 && plan.Within(name, rule.Path)
	})
}

// reviewMissingDevice reports a device that the host has and the run's own /dev lacks.
func (r *reporter) reviewMissingDevice(th *ptrace.Thread, call *seccomp.PathCall) {
	if call.Effect != seccomp.Opens || !r.plan.Isolation.Namespaced() {
		return
	}
	if !th.ID.HasPrefix(th.Call.Args[call.At.Path], "/dev/") {
		return
	}
	if op := decode.ReadFileOp(th, call); isDevice(op.Target.Path) && r.worksOutside(th, op) {
		r.deny(kind(op), op.Target.Path, r.deviceHint(op.Target.Path))
	}
}
