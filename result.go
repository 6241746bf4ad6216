package confine

// Result is what happened to one [Command]. Every backend fills every field.
// It marshals to, and unmarshals from, the JSON that "confine run --json" prints.
type Result struct {
	// Version is the version of the JSON format, 1.
	Version int `json:"version"`
	// Status is the verdict.
	Status Status `json:"status"`
	// Denied reports that a refusal that is not tolerated was observed.
	Denied bool `json:"denied"`
	// Stdout and Stderr are the captured streams. If nothing started, Stderr
	// holds the message of Reason.
	Stdout []byte `json:"-"`
	Stderr []byte `json:"-"`
	// ExitCode is nil if the command did not exit by itself.
	ExitCode *int `json:"exitCode"`
	// Signal names the signal that ended the command, such as "SIGSEGV".
	Signal *string `json:"signal"`
	// TimedOut reports that the time limit ended the run.
	TimedOut bool `json:"timedOut"`
	// Backend is the backend that ran or refused the command.
	Backend Backend `json:"backend"`
	// Started is false only if the command certainly never began.
	Started bool `json:"started"`
	// Reason explains [StatusDisabled] and [StatusError], and is nil otherwise.
	Reason *Reason `json:"reason"`
	// Unsupported lists what was asked for, or is on by default, and was not enforced.
	Unsupported []Feature `json:"unsupported"`
	// Truncated reports that a captured stream passed Limits.MaxOutput.
	Truncated bool `json:"truncated"`
	// DenialSource says how Denied was decided.
	DenialSource DenialSource `json:"denialSource"`
	// Denials lists what was refused, in order of first appearance.
	Denials []Denial `json:"denials"`
	// Usage is what the whole tree used.
	Usage Usage `json:"usage"`
	// Warnings names changes that were allowed but deserve a look, such as a
	// file through which git would later run a program.
	Warnings []string `json:"warnings"`
}

// Status is the verdict on a run: the first of the six that applies.
type Status string

// The statuses, in order of precedence.
const (
	StatusDisabled Status = "disabled" // there is no backend, and nothing ran
	StatusError    Status = "error"    // a bad request, a failed set-up or a cancellation
	StatusTimeout  Status = "timeout"
	StatusBlocked  Status = "blocked" // Denied is true, whatever the exit code
	StatusNonzero  Status = "nonzero"
	StatusOK       Status = "ok"
)

// Reason explains why a run is disabled or in error, or why a backend does not work.
type Reason struct {
	Code    ReasonCode `json:"code"`
	Message string     `json:"message"`
	Hint    string     `json:"hint"`
}

// ReasonCode is the kind of a [Reason].
type ReasonCode string

// The reason codes.
const (
	ReasonInvalid       ReasonCode = "invalid"        // the request is at fault
	ReasonUnavailable   ReasonCode = "unavailable"    // this host cannot enforce it
	ReasonSetup         ReasonCode = "setup"          // a step of the confinement failed
	ReasonCanary        ReasonCode = "canary"         // the confinement did not prove itself
	ReasonNotFound      ReasonCode = "not-found"      // there is no such program
	ReasonNotExecutable ReasonCode = "not-executable" // the program cannot be run
	ReasonCanceled      ReasonCode = "canceled"       // the context ended
	ReasonInternal      ReasonCode = "internal"       // confine, or a stream of the caller's, failed
)

// Feature names a limit or a report that a host may be unable to give.
type Feature string

// The features that Result.Unsupported can name. Later releases may add more.
const (
	FeatureMaxProcs        Feature = "maxProcs"
	FeatureMaxMemory       Feature = "maxMemory"
	FeatureMaxCPU          Feature = "maxCpu"
	FeatureMaxAddressSpace Feature = "maxAddressSpace"
	FeatureMaxStack        Feature = "maxStack"
	FeatureTreeKill        Feature = "treeKill"
	FeatureDenialReports   Feature = "denialReports"
	FeatureProtectGit      Feature = "protectGit"
	FeatureProtectPolicy   Feature = "protectPolicy"
	// FeatureUnixSockets says that the run cannot connect even to its own unix sockets.
	FeatureUnixSockets Feature = "unixSockets"
)

// DenialSource says where the knowledge of refusals came from.
type DenialSource string

// The denial sources.
const (
	// SourceKernel means that the kernel's own answers were read.
	SourceKernel DenialSource = "kernel"
	// SourceStderr means that only the command's error text could be read. A
	// command can hide or fake that, so a false Denied means "none seen".
	SourceStderr DenialSource = "stderr"
)

// Denial is one kind of refusal on one target.
type Denial struct {
	Op Op `json:"op"`
	// Target is an absolute path with links resolved, an address, a name, or
	// the name of a limit. It comes from the command: escape it before display.
	Target string `json:"target"`
	Count  int    `json:"count"`
	// Tolerated denials do not make the run blocked.
	Tolerated bool `json:"tolerated"`
	// Hint is the narrowest flag that would allow it, such as
	// "--write /srv/data", quoted for a shell. It is empty if no flag would.
	// Where that flag is not safe to paste, Hint is --tolerate instead.
	Hint string `json:"hint"`
	// Why is the reason that Hint is --tolerate, and is empty otherwise.
	Why string `json:"why,omitempty"`
}

// Op is the kind of a [Denial].
type Op string

// The kinds of denial.
const (
	OpWrite    Op = "write"
	OpMetadata Op = "metadata"
	OpRead     Op = "read"
	OpConnect  Op = "connect"
	OpSignal   Op = "signal"
	OpSyscall  Op = "syscall"
	OpLimit    Op = "limit"
)

// Usage is what the whole tree of a run used.
type Usage struct {
	WallMs          int64        `json:"wallMs"`
	CPUMs           int64        `json:"cpuMs"`
	PeakMemoryBytes int64        `json:"peakMemoryBytes"`
	MemoryMethod    MemoryMethod `json:"memoryMethod"`
}

// MemoryMethod says how memory was measured and limited.
type MemoryMethod string

// The memory methods.
const (
	MemoryNone     MemoryMethod = "none"     // nothing ran
	MemoryCgroup   MemoryMethod = "cgroup"   // the kernel's own count, in a delegated cgroup
	MemorySampling MemoryMethod = "sampling" // the tree was measured at intervals
	MemoryRusage   MemoryMethod = "rusage"   // no limit asked for sampling: the largest process
)

// Support is the outcome of probing one backend.
type Support struct {
	Backend   Backend `json:"backend"`
	Available bool    `json:"available"`
	// Reason says why the backend does not work, and is nil if it does.
	Reason *Reason `json:"reason"`
	// Unsupported is what a run with the defaults declares on this backend.
	Unsupported []Feature `json:"unsupported"`
}
