//go:build linux && (amd64 || arm64)

package seccomp

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// Action is what becomes of a call.
type Action uint8

// The filter itself settles Allow, Ignore and Fail. Every other action goes to
// the helper. Without a tracer, a call whose rule has an errno fails with it, and
// the rest are allowed.
const (
	Allow  Action = iota
	Ignore        // succeed and do nothing
	Fail          // fail, unreported: it would fail outside too, or the program falls back
	Refuse        // fail, and report it

	WatchPath    // report it if the sandbox makes it fail
	WatchAddress // the same, for a socket address
	WatchSignal  // the same, for a signal
	WatchMapping // the same, for the address-space limit
	Measure      // tell the meter of memory that comes or goes

	Spawn         // count a new process or thread
	BrokerPath    // perform it for the command, inside a writable path only
	BrokerConnect // the same, for a connection
	VetTarget     // allow it only on a process of the run
	VetAllocation // allow it only within the file-size limit
	RefuseSetuid  // refuse to create a file with such bits
	Unpack        // turn openat2 into openat, whose arguments the filter can see
	AskForAccess  // have an open ask to read and write, so that Landlock checks it
	Substitute    // hand out a socket of a harmless kind instead
	Pretend       // like Ignore, but only under a tracer
	VetObject     // allow it only on a System V object of the run
	NamePeer      // give the peer of an emulated socket its address

	// These two go to the listener, and fail without one.
	Emulate // perform it on the run's emulated network
	Supply  // hand over a descriptor that the run may not open for itself
)

// Cond tests the low 32 bits of an argument, which is all that the kernel reads of an int.
type Cond struct {
	Arg         int
	Mask, Value uint32
	Not         bool
	// High tests the other 32 bits instead, for a pointer.
	High bool
}

func is(arg int, value uint32) Cond    { return masked(arg, ^uint32(0), value) }
func isNot(arg int, value uint32) Cond { return not(is(arg, value)) }
func anyOf(arg int, bits uint32) Cond  { return not(masked(arg, bits, 0)) }

func marked() Cond { return is(sys.MarkArg, sys.Mark) }

func masked(arg int, mask, value uint32) Cond { return Cond{Arg: arg, Mask: mask, Value: value} }

func not(c Cond) Cond {
	c.Not = true
	return c
}

func high(c Cond) Cond {
	c.High = true
	return c
}

func (c Cond) holds(args *sys.Args) bool {
	value := args[c.Arg]
	if c.High {
		value >>= 32
	}
	return (uint32(value)&c.Mask == c.Value) != c.Not
}

// Rule decides one call, when all its conditions hold.
type Rule struct {
	Nr    int64
	When  []Cond
	Do    Action
	Errno syscall.Errno
	// Name is the target of the denial, and Hint its hint.
	Name, Hint string
	// Why is the reason for the rule, as docs/filter.md gives it.
	Why string
	// Path describes the arguments of a call on a path.
	Path *PathCall
	// Target is the argument that names a process.
	Target int
}

// Table is a whole policy. For each call, the first rule that holds decides,
// and a call with no such rule is allowed.
type Table struct {
	// rules is sorted by number, and otherwise in order of precedence.
	rules  []*Rule
	traced bool
	// notifies says that the filter has a listener, and paths that calls on paths go to it.
	notifies, paths   bool
	filter, listening []unix.SockFilter
}

// highestKnown is the last call that the rules were written with in mind. A
// later one may do anything, so it does not exist. That covers the x32 calls too.
const highestKnown = unix.SYS_RSEQ_SLICE_YIELD

// Rules returns the rules, in order of number and precedence.
func (t *Table) Rules() []*Rule { return t.rules }

// Filter returns the program for the kernel.
func (t *Table) Filter() []unix.SockFilter { return t.filter }

// ListeningFilter is Filter for a host that gives the run a listener. It is nil if the run wants none.
func (t *Table) ListeningFilter() []unix.SockFilter { return t.listening }

// Notifies reports whether a listener, if there is one, gets the rule's calls. It
// cannot rewrite a call, as an open that the broker splits needs. A program that
// is run stops for the tracer in any case.
func (t *Table) Notifies(r *Rule) bool {
	onPath := r.Do == WatchPath && r.Path.Effect != Runs || r.Do == BrokerPath && r.Path.Effect != Opens
	return r.needsListener() || t.paths && onPath
}

// NotifiesPaths reports whether a listener gets calls on paths.
func (t *Table) NotifiesPaths() bool { return t.paths }

func (r *Rule) needsListener() bool { return r.Do == Emulate || r.Do == Supply }

// Match returns the rule that decides a call, or nil.
func (t *Table) Match(nr int64, args *sys.Args) *Rule {
	at, _ := slices.BinarySearchFunc(t.rules, nr, func(r *Rule, nr int64) int { return int(r.Nr - nr) })
	for ; at < len(t.rules) && t.rules[at].Nr == nr; at++ {
		if !slices.ContainsFunc(t.rules[at].When, func(c Cond) bool { return !c.holds(args) }) {
			return t.rules[at]
		}
	}
	return nil
}

func (t *Table) verdict(r *Rule) uint32 {
	switch {
	case r.Do == Ignore:
		return unix.SECCOMP_RET_ERRNO
	case t.notifies && t.Notifies(r):
		return unix.SECCOMP_RET_USER_NOTIF
	case r.needsListener():
		return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	case t.traced && r.Do != Allow && r.Do != Fail:
		return unix.SECCOMP_RET_TRACE
	case r.Errno != 0:
		return unix.SECCOMP_RET_ERRNO | uint32(r.Errno)
	default:
		return unix.SECCOMP_RET_ALLOW
	}
}
