// Package resolve turns the names in a Spec into the files of a Request. It
// holds all that planning reads from the host: links, mounts and homes.
package resolve

import (
	"slices"

	"github.com/confine/confine/internal/core/plan"
)

// Spec is a request as the caller wrote it, with its values checked and its paths not.
type Spec struct {
	// Passed is plan.Command.Passed.
	Passed    []int
	Args      []string
	Root, Dir string

	Write, Read, Protect, Hide []string
	Sockets, Devices           []string
	PolicyFiles                []string
	// Homes are the folders whose credential stores are hidden.
	Homes []string
	// Public are the files in those stores that the run may read.
	Public []PublicFile

	SystemReads, PrivateTmp, GitWorktree bool
	AllowNetwork                         bool
	Network                              plan.Network
	// Observe asks for a tracer, and ObserveReads for one that sees reads too.
	Observe, ObserveReads bool
	// ObserveExactly has it read the kernel's answer to every watched call.
	ObserveExactly bool
	Tolerate       []string
	Limits         plan.Limits
	CommandLimits  plan.CommandLimits
	Layer          plan.Layer
	// Session asks for a sandbox that serves many commands.
	Session bool
	// Terminal is the path of the run's pseudo-terminal, if it has one.
	Terminal string
}

// Path is an absolute path with no link in it, and what it names.
type Path struct {
	Name string
	Type plan.FileType
}

// Restriction is a path that is protected or hidden.
type Restriction struct {
	Path
	// Builtin restrictions are confine's own, and a grant that names one lifts it.
	Builtin bool
	// Otherwise is what a backend declares if it cannot enforce this. Without
	// it, such a backend refuses the run.
	Otherwise plan.Feature
	// Asked is a path of the caller's that this built-in restriction has absorbed.
	Asked string
	// Pattern is plan.Restriction.Pattern.
	Pattern string
}

// Request is a Spec whose paths have been resolved and whose conflicts have been settled.
type Request struct {
	// Spec's Root and Dir are resolved. Its other paths are as given.
	Spec
	// Env is the command's whole environment.
	Env []string

	// Writable holds no path that lies in another, or under a restriction.
	Writable []Path
	// Readable holds the grants, and under SystemReads the system's folders.
	Readable                       []Path
	GrantedSockets, GrantedDevices []Path
	// Protected holds only paths that would otherwise be writable. It includes
	// the links that lead to a restricted path.
	Protected []Restriction
	Hidden    []Restriction
	Shown     []Shown
	// OwnCopies are files that must not seem to be nobody's, as root's do in a user namespace.
	OwnCopies []plan.Text
	// Resolver and HostsFile are where /etc/resolv.conf and /etc/hosts lead, if a
	// run with its own network needs its own. LoopbackNames are lines to keep.
	Resolver, HostsFile Path
	LoopbackNames       string
	// Outside lists folders that the caller can write and the run cannot.
	Outside []string
	// SharedMemory is a writable folder that stands in for /dev/shm.
	SharedMemory string
	// Throwaway says that a folder exists for this run alone.
	Throwaway bool
	reach     reach

	// Unsupported is what no backend can enforce for this request.
	Unsupported []plan.Feature
	Rules       []Rule
	Warnings    []string
	MountFacts
	// GitFolders are the repositories in which not everything can be protected.
	GitFolders []string
	// Misspelled refuses a path that a macOS disk spells otherwise.
	Misspelled *plan.Failure
}

// Kind is the name of the flag that makes a Rule.
type Kind string

// The kinds of rule.
const (
	Root    Kind = "root"
	Write   Kind = "write"
	Read    Kind = "read"
	Protect Kind = "protect"
	Hide    Kind = "hide"
	Socket  Kind = "allow-socket"
	Device  Kind = "allow-device"
)

// Rule explains one effective rule. Given is empty for a rule of confine's own, which has a Why.
type Rule struct {
	Kind             Kind
	Path, Given, Why string
}

// AddThrowaway makes a folder that exists for this run alone writable.
func (r *Request) AddThrowaway(folder, why string) {
	r.Throwaway = true
	if !Within(folder, r.Writable) {
		r.Writable = append(r.Writable, Path{folder, plan.Folder})
	}
	r.Rules = append(r.Rules, Rule{Kind: Write, Path: folder, Why: why})
}

// Within reports whether name is one of paths, or lies in one.
func Within(name string, paths []Path) bool {
	return slices.ContainsFunc(paths, func(p Path) bool { return plan.Within(name, p.Name) })
}

// Restricted reports whether one of the restrictions holds name.
func Restricted(name string, list []Restriction) bool {
	return slices.ContainsFunc(list, func(r Restriction) bool { return plan.Within(name, r.Name) })
}
