// Package plan is the data that passes between the parts of confine: what a
// backend decided, and what came of it. It does nothing to the host.
package plan

import "time"

// Plan is everything needed to confine and start one command. Every path in it
// is absolute, with links resolved.
type Plan struct {
	Sandbox
	Command
	// Unsupported names what this plan does not enforce.
	Unsupported []Feature
}

// Command is a program to start in a sandbox.
type Command struct {
	Args, Env []string
	// Programs are the paths to try, in order, for Args[0].
	Programs []string
	Dir      string
	// Passed are the caller's descriptors that are relayed beside the standard streams, in order.
	Passed []int
	// Canary is a file that the caller could create and the command must not.
	Canary string
	// CanaryByMount says that the caller could not, so only a read-only mount's refusal counts.
	CanaryByMount bool
	CommandLimits
}

// Sandbox is the mounts, rules, filter and network that confine a command. It
// can be made before the command is known.
type Sandbox struct {
	Isolation Isolation
	// Root is the root folder, which Layer covers before any mount is made.
	Root   string
	Layer  Layer
	Mounts []Mount
	// WritableProc leaves the fresh /proc writable, which debuggers need.
	WritableProc bool
	// ProcTimes are those of the host's /proc. A user namespace may mount no /proc that differs.
	ProcTimes AccessTimes
	Landlock  Landlock
	Seatbelt  Seatbelt
	Guards    Guards
	Limits    Limits
	View      View
	Network   Network
	// SocketFolder is one that the caller can write and the run cannot. The socket
	// of an emulated port has a name there for a moment.
	SocketFolder string
	// Tolerate holds the caller's globs of denial targets. Only the reporter reads it.
	Tolerate []string
	// Throwaway says that a path in this plan lasts for one run.
	Throwaway bool
	// FailStep is Handicap.FailStep.
	FailStep int
}

// HasGateway reports whether the run has a network of its own, real or emulated.
func (s *Sandbox) HasGateway() bool { return s.Isolation.OwnNetwork || s.Guards.Loopback }

// AccessTimes says when a mount updates access times. The zero value is relatime.
type AccessTimes struct{ Never, Always, NotFolders bool }

// Isolation says which namespaces a run gets. The zero value is none.
type Isolation struct {
	Privilege  Privilege
	OwnNetwork bool
}

// Namespaced reports whether the run has its own mounts and process ids.
func (i Isolation) Namespaced() bool { return i.Privilege != "" }

// Network is what may pass between the run's own network and the host's.
type Network struct {
	Hosts          []string
	Ports, Publish []uint16
	// Widenable says that hosts and ports may be added while the run goes on.
	Widenable bool
	// Ask has the helper tell the gateway of each connection before it is made. It needs Widenable.
	Ask bool
}

// Granted reports whether anything may pass, now or later.
func (n Network) Granted() bool { return len(n.Hosts)+len(n.Ports)+len(n.Publish) > 0 || n.Widenable }

// MountKind is the kind of a Mount.
type MountKind uint8

// The kinds of mount. They are laid, in order, over a read-only copy of the
// host's tree that already has a fresh /proc and an empty /dev.
const (
	MountWritable  MountKind = iota + 1 // the host's Source, writable
	MountReadOnly                       // the host's Source, where a fresh file system would cover it
	MountDevice                         // the host's device Source
	MountTmpfs                          // an empty file system of Size bytes
	MountTerminals                      // the run's own pseudo-terminals
	MountLink                           // a link to Source, in a fresh file system
	MountPin                            // Path itself, so that it cannot be renamed or removed
	MountProtect                        // Path itself, read-only
	MountMask                           // an unreadable stand-in, with Entries
	MountText                           // a read-only file that holds Text
	MountOverlay                        // Path itself through overlayfs, if the host allows, so that mounts in it outlast the host's renames
)

// Mount is one change to the run's view of the file tree.
type Mount struct {
	Kind   MountKind
	Path   string
	Type   FileType
	Source string
	// Make lists the folders to create first, outermost first, when Create
	// says that Path lies in a fresh file system.
	Make    []string
	Create  bool
	Size    int64
	Text    string
	Entries []Entry
}

// FileType is the little that plans need to know about what a path names.
type FileType uint8

// The file types.
const (
	Missing FileType = iota
	File
	Folder
	Link
	Socket
	Device
	Pipe
)

// Entry is a name inside a folder, or a path relative to one.
type Entry struct {
	Name string
	Type FileType
	// Sealed marks a folder whose entries are not listed after it.
	Sealed bool
}

// Access is a set of Landlock rights.
type Access uint8

// The rights.
const (
	List    Access = 1 << iota // list folders
	Read                       // read and run files
	Use                        // write to files and devices that exist
	Change                     // create, remove and rename
	Connect                    // reach a unix socket of the host's

	ReadAll  = List | Read
	WriteAll = ReadAll | Use | Change
)

// Landlock is a ruleset. What no rule grants is refused, reads aside unless LimitReads is set.
type Landlock struct {
	ABI        int
	LimitReads bool
	Rules      []PathRule
}

// The first Landlock versions that have these abilities.
const (
	ABIRefer    = 2
	ABITruncate = 3
	ABIScopes   = 6
	ABISockets  = 9
)

// PathRule grants access to a path and all beneath it.
type PathRule struct {
	Path   string
	Type   FileType
	Access Access
	// Optional rules are left out if the path cannot be opened.
	Optional bool
}

// SocketMode is how the host's unix sockets are kept closed.
type SocketMode uint8

// The socket modes. The zero value is the strictest.
const (
	SocketsClosed   SocketMode = iota // the run can connect to none, not even its own
	SocketsBrokered                   // the helper makes every connection
	SocketsLandlock                   // the kernel tells the run's from the host's
)

// Guards chooses the rows of the system call filter.
type Guards struct {
	// Trace sends calls to the tracer. Without it the filter can only refuse.
	Trace      bool
	WatchReads bool
	// Listen lets a call on a path pass unwatched, if it is seen to be harmless.
	Listen bool
	// WatchMappings reports mappings that the address-space limit refuses.
	WatchMappings bool
	// WatchMemory follows the memory that no page table shows.
	WatchMemory bool
	// BoundFiles covers the calls that grow a file past the file-size limit unchecked.
	BoundFiles bool
	// Devices lets through the requests that a granted device may have.
	Devices bool
	// NoSetuid refuses the set-user-ID and set-group-ID bits on files.
	NoSetuid bool
	// SharedHost covers what namespaces would: metadata, other processes and IPC objects.
	SharedHost bool
	// BrokerTruncate covers truncation where Landlock cannot.
	BrokerTruncate bool
	// Offline keeps the run from ever holding an internet socket.
	Offline bool
	// Session says that the sandbox's first process runs no program, but forks one for each command.
	Session bool
	// Supply has the helper hand the run descriptors: new terminals, and View.Texts. It needs a listener.
	Supply bool
	// Loopback has the helper make the run's sockets too, and emulate a network with them.
	Loopback bool
	Sockets  SocketMode
}

// CommandLimits holds the bounds that the supervisor keeps for one command. Zero is no bound.
type CommandLimits struct {
	Timeout             time.Duration
	Output, TotalOutput int64
}

// Limits holds the bounds of a sandbox. Zero is no bound.
type Limits struct {
	CPU                               time.Duration
	Memory, Procs                     int64
	FileSize, AddressSpace, OpenFiles int64
	// Stack may be above the caller's. The largest value stands for as much as the host allows.
	Stack int64
	// ProcsByRlimit has the kernel count processes, where no tracer does.
	ProcsByRlimit bool
}

// Feature names a limit or a report that a host may be unable to give.
type Feature string

// The features. Those that are limits are also the targets of OpLimit denials.
const (
	MaxProcs        Feature = "maxProcs"
	MaxMemory       Feature = "maxMemory"
	MaxCPU          Feature = "maxCpu"
	MaxFileSize     Feature = "maxFileSize"
	MaxAddressSpace Feature = "maxAddressSpace"
	MaxOpenFiles    Feature = "maxOpenFiles"
	MaxStack        Feature = "maxStack"
	MaxTotalOutput  Feature = "maxTotalOutput"
	TmpfsSize       Feature = "tmpfsSize"
	TreeKill        Feature = "treeKill"
	DenialReports   Feature = "denialReports"
	ProtectGit      Feature = "protectGit"
	ProtectPolicy   Feature = "protectPolicy"
	UnixSockets     Feature = "unixSockets"
)
