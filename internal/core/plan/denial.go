package plan

import "strings"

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

// Unknown is a target that could not be read.
const Unknown = "(unknown)"

// LimitHit is the denial for a limit that a run reached.
func LimitHit(name Feature) Denial { return Denial{Op: OpLimit, Target: string(name), Count: 1} }

// Flag writes a hint that is safe to paste into a shell.
func Flag(name, value string) string {
	plain := func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("/._-+:@,=", r)
	}
	if strings.TrimFunc(value, plain) != "" {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return name + " " + value
}

// TmpfsSize is the size of each of the run's private file systems.
func (l Limits) TmpfsSize() int64 {
	if l.Memory > 0 {
		return l.Memory
	}
	return 1 << 30
}
