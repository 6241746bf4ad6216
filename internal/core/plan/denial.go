package plan

import (
	"net/netip"
	"strings"
)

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
	// Why, if not empty, is the reason that no flag is offered.
	Why string
}

// Withdrawn is the Count that takes back a denial which has proved to be none.
const Withdrawn = -1

// SinkPort is where, in a network namespace, the datagrams of a socket that is
// connected to an outside address go. No command can bind it.
const SinkPort = 9

// OwnAddress is the address, beside the loopback's, of a run that is granted hosts.
func OwnAddress() netip.Addr { return netip.AddrFrom4([4]byte{198, 18, 0, 1}) }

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
