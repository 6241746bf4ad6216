//go:build linux && (amd64 || arm64)

package observe

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/decode"
	"github.com/confine/confine/internal/core/linux/ptrace"
	"github.com/confine/confine/internal/core/linux/seccomp"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// Harmless is true only where reviewPath would list nothing, whatever the kernel answered.
func (r *reporter) Harmless(th *ptrace.Thread, call *seccomp.PathCall) bool {
	if r.readsUnmaskedEntry(th, call) {
		return true
	}
	if movesRoot(th, call) {
		return false
	}
	op := decode.ReadFileOpBy(th, call, r.look.walk)
	target := op.Target
	switch {
	case target.Path == "" || op.To.Path != seccomp.None && op.NewName.Path == "":
		return false
	case target.Descriptor != "" && !path.IsAbs(target.Path):
		return true // A pipe or a socket.
	case target.Err != nil && !errors.Is(target.Err, unix.ENOENT):
		return false
	case r.namesUnmapped(th, op):
		return false
	case op.Effect == seccomp.Opens && isStandardDevice(target.Path):
		return !r.index().hidden.holds(target.Path)
	case kind(op) == plan.OpRead:
		return r.isHarmlessRead(target.Path)
	}
	switch op.Effect {
	case seccomp.Renames, seccomp.Links:
		return r.mayRename(target.Path) && r.mayRename(op.NewName.Path) && !r.renamesLowerFolder(op)
	case seccomp.Removes:
		return r.mayRename(target.Path)
	case seccomp.Creates:
		return r.mayWrite(target.Path) || r.look.fileType(target.Path) == unix.S_IFDIR // As mkdir -p finds.
	default:
		return r.mayWrite(target.Path)
	}
}

// readsUnmaskedEntry is the short way for a program that walks a tree. Where only
// masks refuse reading, a file's mode tells, as a mask has no right to read.
func (r *reporter) readsUnmaskedEntry(th *ptrace.Thread, call *seccomp.PathCall) bool {
	args := &th.Call.Args
	if r.plan.Landlock.LimitReads || call.Nr != unix.SYS_OPENAT || args[2]&seccomp.Writing != 0 || int32(args[0]) < 0 {
		return false
	}
	name, err := th.ReadString(args[1])
	return err == nil && !strings.Contains(name, "/") && r.look.isReadableEntry(th, "/fd/"+strconv.Itoa(int(int32(args[0]))), name)
}

// movesRoot reports whether a call may take its folder for the root, which no walk here does.
func movesRoot(th *ptrace.Thread, call *seccomp.PathCall) bool {
	if call.Nr != unix.SYS_OPENAT2 {
		return false
	}
	var how unix.OpenHow
	return th.Read(th.Call.Args[2], sys.View(&how)) != nil || how.Resolve&unix.RESOLVE_IN_ROOT != 0
}

func isStandardDevice(name string) bool {
	return name == "/dev/null" || name == "/dev/urandom" || name == "/dev/zero" || name == "/dev/random"
}

func (r *reporter) isHarmlessRead(name string) bool {
	index := r.index()
	if _, own := r.processEntry(name); own {
		return true
	}
	if index.hidden.holds(name) || plan.Within(name, "/dev") || isProcessEntry(name) {
		return false
	}
	readable := !r.plan.Landlock.LimitReads || index.readable.holds(name)
	if readable && !r.plan.Isolation.Namespaced() {
		return true // Without mounts, nothing refuses a device there either.
	}
	fileType := r.look.fileType(name)
	return fileType == missing || readable && (fileType == unix.S_IFREG || fileType == unix.S_IFDIR)
}

func (r *reporter) mayWrite(name string) bool {
	index := r.index()
	return index.writable.holds(name) && !index.protected.holds(name) && !index.hidden.holds(name)
}

// mayRename reports whether the run may change a name in its folder.
func (r *reporter) mayRename(name string) bool {
	return r.mayWrite(name) && r.index().writable.holds(path.Dir(name)) && !r.index().pinned[name]
}

// folders is a set of paths, with all that lies in them. A false entry is a hole in it.
type folders map[string]bool

func (f folders) holds(name string) bool {
	for len(f) > 0 {
		cut := strings.LastIndexByte(name, '/')
		if held, listed := f[name]; listed {
			return held
		}
		if cut <= 0 {
			return f["/"]
		}
		name = name[:cut]
	}
	return false
}

// policyIndex answers in a time that does not grow with the policy.
type policyIndex struct {
	writable, protected, hidden, readable folders
	// pinned holds the folders above each restriction.
	pinned map[string]bool
}

func indexOf(p *plan.Sandbox) *policyIndex {
	index := &policyIndex{folders{}, folders{}, folders{}, folders{}, map[string]bool{}}
	for _, name := range slices.Concat(p.View.Writable, p.View.Private) {
		index.writable[name] = true
	}
	for _, m := range p.Mounts {
		if m.Kind == plan.MountReadOnly || m.Kind == plan.MountText {
			index.writable[m.Path] = false
		}
	}
	restrict := func(set folders, list []plan.Restriction) {
		for _, rule := range list {
			set[rule.Path] = true
			for above := path.Dir(rule.Path); !index.pinned[above]; above = path.Dir(above) {
				index.pinned[above] = true
			}
		}
	}
	restrict(index.protected, p.View.Protected)
	restrict(index.hidden, p.View.Hidden)
	for _, rule := range p.Landlock.Rules {
		if rule.Access&plan.Read != 0 {
			index.readable[rule.Path] = true
		}
	}
	return index
}
