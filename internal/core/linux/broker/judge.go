//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/plan"
)

// judgePath records a denial if the sandbox is why a call on a path failed.
func (t *Tracer) judgePath(th *thread, errno syscall.Errno) {
	switch errno {
	case unix.EROFS, unix.EACCES, unix.EPERM, unix.EBUSY, unix.EXDEV:
		t.judgeFileOp(th, t.readFileOp(th), errno)
	case unix.ENOTDIR:
		t.judgeMaskedLink(th)
	case unix.ENOENT:
		t.judgeMissingDevice(th)
	case unix.EMFILE:
		if th.boundBy(unix.RLIMIT_NOFILE, t.plan.Limits.OpenFiles) {
			t.limitHit(plan.MaxOpenFiles)
		}
	default:
	}
}

func (op *fileOp) kind() plan.Op {
	switch {
	case op.Effect.Metadata():
		return plan.OpMetadata
	case op.Effect == seccomp.Runs, op.Effect == seccomp.Opens && op.flags&seccomp.Writing == 0:
		return plan.OpRead
	default:
		return plan.OpWrite
	}
}

func (t *Tracer) judgeFileOp(th *thread, op *fileOp, errno syscall.Errno) {
	// To refuse a file, the kernel found its folder. If the walk did not, it went astray.
	astray := errors.Is(op.at.err, unix.ENOENT) && (errno == unix.EROFS || errno == unix.EACCES) && !plan.Within(op.at.path, "/proc")
	if astray || op.at.path == "" || op.To.Path != seccomp.None && op.to.path == "" {
		t.deny(op.kind(), plan.Unknown, "")
		return
	}
	if !path.IsAbs(op.at.path) {
		return
	}
	if op.kind() == plan.OpRead {
		if errno == unix.EACCES && t.plan.Guards.WatchReads {
			t.judgeRead(th, op)
		}
		return
	}
	refused := slices.DeleteFunc(op.changes(), func(c change) bool { return t.permits(c) })
	if len(refused) == 0 && errno == unix.EROFS && !readOnly(op.at.path) {
		// Another thread has changed the name since the kernel read it.
		t.deny(op.kind(), plan.Unknown, "")
	}
	switch {
	case len(refused) == 0 || !t.worksOutside(th, op):
	case op.Effect == seccomp.Links && !refused[0].entry:
		// No grant lets a link cross mounts. Git tries it on read-only objects, and then copies them.
		source, _ := lstat(op.at.path)
		t.ledger.Add(plan.Denial{Op: plan.OpWrite, Target: op.at.path, Tolerated: source.Mode&0o222 == 0 && plan.Match("objects", op.at.path)})
	default:
		t.deny(op.kind(), refused[0].target, t.writeHint(refused[0]))
	}
}

// judgeMaskedLink reports a path through a hidden link to a folder, which a mask shows as a file.
func (t *Tracer) judgeMaskedLink(th *thread) {
	if !t.plan.Isolation.Namespaced() {
		return
	}
	op := t.readFileOp(th)
	if _, hidden := plan.Covering(t.plan.View.Hidden, op.at.path); hidden {
		t.judgeFileOp(th, op, unix.EACCES)
	}
}

// change is one thing that a call needs to be allowed.
type change struct {
	target string
	// entry says that the target's name in its folder changes, not the file.
	entry bool
}

func (op *fileOp) changes() []change {
	switch op.Effect {
	case seccomp.Creates, seccomp.Removes:
		return []change{{op.at.path, true}}
	case seccomp.Renames:
		return []change{{op.to.path, true}, {op.at.path, true}}
	case seccomp.Links:
		return []change{{op.to.path, true}, {op.at.path, false}}
	default:
		_, exists := lstat(op.at.path)
		return []change{{op.at.path, !exists}}
	}
}

func (t *Tracer) permits(c change) bool {
	view := &t.plan.View
	if !c.entry {
		return view.CanWrite(c.target)
	}
	holds := func(r plan.Restriction) bool { return plan.Within(r.Path, c.target) }
	return view.CanWrite(c.target) && view.CanWrite(path.Dir(c.target)) &&
		!slices.ContainsFunc(view.Protected, holds) && !slices.ContainsFunc(view.Hidden, holds)
}

func (t *Tracer) writeHint(c change) string {
	view := &t.plan.View
	grant := c.target
	if c.entry {
		grant = path.Dir(grant)
	}
	if _, hidden := plan.Covering(view.Hidden, c.target); hidden {
		return ""
	}
	if r, protected := plan.Covering(view.Protected, c.target); protected {
		if !r.Builtin {
			return ""
		}
		return plan.Flag("--write", r.Path)
	}
	switch {
	case isDevice(c.target) && !c.entry:
		return t.deviceHint(c.target)
	case grant == "/tmp" && t.plan.Isolation.Namespaced() && !exists(c.target):
		return "--private-tmp"
	case grant == "/", grant == "/dev", view.CanWrite(grant), plan.WithinAny(grant, []string{"/proc", "/sys"}):
		return ""
	default:
		return plan.Flag("--write", grant)
	}
}

func (t *Tracer) deviceHint(device string) string {
	if !t.plan.Isolation.Namespaced() || device == "/dev/ptmx" || plan.Within(device, "/dev/pts") {
		return ""
	}
	return plan.Flag("--allow-device", device)
}

func (t *Tracer) judgeRead(th *thread, op *fileOp) {
	if op.Effect == seccomp.Runs {
		op = &fileOp{PathCall: op.PathCall, at: t.firstUnreadable(th, op.at)}
	}
	view, target := &t.plan.View, op.at.path
	if _, own := t.processEntry(target); own || !canRead(t.onHost(th, op)) {
		return
	}
	hint := plan.Flag("--read", target)
	switch r, hidden := plan.Covering(view.Hidden, target); {
	case isDevice(target):
		hint = t.deviceHint(target)
	case hidden && !r.Builtin, plan.Within(target, "/proc"):
		hint = ""
	case t.mayRead(target):
		return
	}
	t.deny(plan.OpRead, target, hint)
}

// mayRead reports whether the policy lets the run read name.
func (t *Tracer) mayRead(name string) bool {
	if _, hidden := plan.Covering(t.plan.View.Hidden, name); hidden {
		return false
	}
	return !t.plan.Landlock.LimitReads || slices.ContainsFunc(t.plan.Landlock.Rules, func(r plan.PathRule) bool {
		return r.Access&plan.Read != 0 && plan.Within(name, r.Path)
	})
}

// judgeMissingDevice reports a device that the host has and the run's own /dev lacks.
func (t *Tracer) judgeMissingDevice(th *thread) {
	call := th.rule.Path
	if call.Effect != seccomp.Opens || !t.plan.Isolation.Namespaced() {
		return
	}
	if !th.id.HasPrefix(th.call.Args[call.At.Path], "/dev/") {
		return
	}
	if op := t.readFileOp(th); isDevice(op.at.path) && t.worksOutside(th, op) {
		t.deny(op.kind(), op.at.path, t.deviceHint(op.at.path))
	}
}
