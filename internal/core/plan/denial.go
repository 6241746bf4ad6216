package plan

// Op is the kind of a Denial.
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

// Denial is one kind of refusal on one target. It has the fields of the public
// type of the same name.
type Denial struct {
	Op        Op
	Target    string
	Count     int
	Tolerated bool
	Hint      string
}
