package confine

import (
	"context"
	"io"
	"math"
	"os"
	"time"
)

// Command is one request to run a program confined.
type Command struct {
	// Args is the program and its arguments. No shell reads them. A program
	// without a slash is looked up in the run's own PATH.
	Args []string
	// Root is the one writable folder. It is required.
	Root string
	// Dir is the working folder. The default is Root, and a relative Dir is
	// taken from Root.
	Dir string
	// Env holds KEY=value pairs, merged over PATH, LANG, ROOT, HOME and TMPDIR.
	// Nothing is inherited from the caller.
	Env []string
	// Stdin is the command's input. Nil is an empty input.
	Stdin io.Reader
	// Stdout and Stderr receive the output as it comes. A nil stream is
	// captured in the Result.
	Stdout, Stderr io.Writer
	// Policy loosens or tightens the defaults.
	Policy Policy
	// Limits bounds what the run may use.
	Limits Limits
	// Backend forces one backend, with no probe and no fallback.
	Backend Backend
	// Signals are passed on to the command's process group.
	Signals <-chan os.Signal
	// OnEvent, if not nil, hears of the run as it goes, one event at a time, on a
	// goroutine of its own. The run never waits for it. Run waits a quarter of a
	// second for it to take the last event, and then leaves it to catch up.
	OnEvent func(Event)
	// OnAsk answers the questions of [Policy.Ask], one at a time. It gets HOST:PORT, in
	// ASCII. ctx is done after 30 s, or when the run ends, and the answer is then no.
	OnAsk func(ctx context.Context, destination string) Answer
}

// Policy says what a run may reach. In the zero value only the root is
// writable, there is no network, and credential stores are hidden. Relative
// paths are taken from the caller's working folder, and links are followed.
type Policy struct {
	// Write grants writing to files or folders, which must exist.
	Write []string
	// Read grants reading under [ReadSystem], and reopens a built-in hidden
	// path that it names exactly.
	Read []string
	// Protect makes paths read-only, even inside the root or a grant. It takes patterns as Hide does.
	Protect []string
	// Hide makes paths unreadable, even inside the root or a grant. A value with
	// * or ?, such as "**/.env*", is a pattern that is matched in the root at the start.
	Hide []string
	// ReadScope is what can be read without a grant.
	ReadScope ReadScope
	// Scratch points HOME and TMPDIR at a throwaway folder outside the root.
	Scratch bool
	// HomeFiles holds files to create in the scratch HOME before the command
	// starts, by slash-separated relative name. It is ignored without Scratch.
	HomeFiles map[string]string
	// PrivateTmp gives the run an empty /tmp of bounded size.
	PrivateTmp bool
	// GitWorktree lets git commit when the root is a linked worktree, by
	// granting the objects, refs and logs of the repository that owns it.
	GitWorktree bool
	// PolicyFiles names the files that this policy came from. One that lies in
	// a writable path is protected, or [FeatureProtectPolicy] is declared.
	PolicyFiles []string

	// AllowNetwork gives the host's network. Host unix sockets stay closed.
	AllowNetwork bool
	// AllowHosts lists NAME, *.NAME or ADDRESS, each with an optional :PORT.
	// The default ports are 80 and 443.
	AllowHosts []string
	// Secrets lists NAME@HOST[:PORT], and allows each HOST. The run's variable NAME
	// holds a placeholder, which becomes this process's value of NAME in the
	// headers of HTTPS requests to HOST. It needs Linux, and package secrets.
	Secrets []string
	// AllowHTTP lists "METHOD HOST[:PORT]/GLOB", and allows each HOST for such
	// requests only, even if AllowHosts names it too. It needs what Secrets does.
	AllowHTTP []string
	// Ask has [Command.OnAsk] decide on each host that is not allowed. With no OnAsk it is refused.
	Ask bool
	// AllowPorts lists TCP ports on the host's loopback that the run may reach.
	AllowPorts []int
	// Publish lists TCP ports of the run to offer on the host's loopback.
	Publish []int
	// AllowSockets lists host unix sockets that the run may connect to.
	AllowSockets []string
	// SSHAgent lets ssh use the caller's agent and known hosts. The keys stay hidden.
	SSHAgent bool
	// PassFDs lists descriptors of this process that the command gets under the
	// same numbers. They are relayed as the standard streams are.
	PassFDs []int
	// AllowDevices lists devices that the run may open.
	AllowDevices []string

	// Observe chooses which refusals are read from the kernel.
	Observe Observe
	// Tolerate lists globs of denial targets that are still refused and listed
	// but do not make the run blocked. A * or ? stays within one path element,
	// ** crosses them, and a glob that matches a folder covers what is in it.
	Tolerate []string
	// Strict refuses to start if Result.Unsupported would not be empty.
	Strict bool
}

// ReadScope is what a run can read without a grant.
type ReadScope string

// The read scopes. The zero value means ReadHost.
const (
	// ReadHost is all that the caller can read, less the credential stores.
	ReadHost ReadScope = "host"
	// ReadSystem is the system's folders, the root and the grants.
	ReadSystem ReadScope = "system"
)

// Observe chooses which refusals are read from the kernel. It never changes
// what is refused.
type Observe string

// The levels of observation. The zero value means ObserveAll.
const (
	ObserveExact  Observe = "exact"  // the kernel's answer to every watched call; Strict implies it
	ObserveAll    Observe = "all"    // the same, but a call that is seen to be harmless may pass
	ObserveWrites Observe = "writes" // everything but reads
	ObserveOff    Observe = "off"    // no tracing, so debuggers work inside
)

// Unlimited lifts any field of [Limits].
const Unlimited = math.MaxInt64

// Limits bounds a run. A zero field takes its default, [Unlimited] lifts it,
// and a negative one is invalid. Sizes are in bytes.
type Limits struct {
	// Timeout is the wall-clock time of the run. The default is 60 s.
	Timeout time.Duration
	// MaxCPU is the CPU time of the whole tree. There is no default.
	MaxCPU time.Duration
	// MaxMemory is the real memory of the whole tree. There is no default.
	MaxMemory int64
	// MaxProcs is the processes and threads alive at once. The default is 1024.
	MaxProcs int64
	// MaxFileSize is the largest file that a process may write. The default is 1 GiB.
	MaxFileSize int64
	// MaxAddressSpace is the address space of each process. The default is the caller's.
	MaxAddressSpace int64
	// MaxOpenFiles is the descriptors of each process. The default is the caller's.
	MaxOpenFiles int64
	// MaxOutput is how much of each captured stream is kept. The default is 8 MiB.
	MaxOutput int64
	// MaxTotalOutput is how much standard output and error may carry together,
	// captured or not. Passing it ends the run. There is no default.
	MaxTotalOutput int64
	// MaxStack is the stack of each process. The default is the caller's, and it may be higher than that.
	MaxStack int64
}

// Backend names a way of confining a command.
type Backend string

// The backends. Linux tries namespace and then landlock, and macOS tries userspace.
const (
	BackendNamespace Backend = "namespace"
	BackendLandlock  Backend = "landlock"
	BackendUserspace Backend = "userspace"
	// BackendDisabled starts no process.
	BackendDisabled Backend = "disabled"
)
