//go:build linux && (amd64 || arm64)

package seccomp

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// An outcome is what becomes of a call. Only a Refuse has a name.
type outcome struct {
	do    Action
	errno unix.Errno
	name  string
}

// passes is a call that reaches the kernel as it is, watched or not.
var passes = outcome{do: Allow}

func refused(name string, errno unix.Errno) outcome { return outcome{Refuse, errno, name} }
func does(do Action, errno unix.Errno) outcome      { return outcome{do: do, errno: errno} }

func onlyWatches(do Action) bool {
	return slices.Contains([]Action{WatchPath, WatchAddress, WatchSignal, WatchMapping, Measure}, do)
}

// A condition says under which guards an expectation applies.
type condition func(plan.Guards) bool

type expectation struct {
	under condition
	want  outcome
	nr    int64
	args  sys.Args
}

type expectations []expectation

// call expects an outcome of one call, if this architecture has it.
func (list *expectations) call(under condition, want outcome, nr int64, args ...uint64) {
	e := expectation{under: under, want: want, nr: nr}
	copy(e.args[:], args)
	if nr >= 0 {
		*list = append(*list, e)
	}
}

// calls expects the same outcome of several calls, whose arguments do not matter.
func (list *expectations) calls(under condition, want outcome, nrs ...int64) {
	for _, nr := range nrs {
		list.call(under, want, nr)
	}
}

// requests expects the same outcome of several ioctl requests, whatever is in the bits that the kernel ignores.
func (list *expectations) requests(under condition, want outcome, requests ...uint64) {
	for _, request := range requests {
		list.call(under, want, unix.SYS_IOCTL, 3, request)
		list.call(under, want, unix.SYS_IOCTL, 3, 1<<32|request)
	}
}

// unmet describes the first expectation that the compiled filter does not
// meet. For a call that goes to the tracer, the rule that it finds there counts too.
func (list expectations) unmet(t *testing.T, guards plan.Guards, table *Table) string {
	run := machine(t, table)
	for _, e := range list {
		if !e.under(guards) {
			continue
		}
		got := passes
		if rule := table.Match(e.nr, &e.args); rule != nil && !onlyWatches(rule.Do) {
			got = does(rule.Do, rule.Errno)
			if rule.Do == Refuse {
				got.name = rule.Name
			}
		}
		verdict := run(sys.AuditArch, e.nr, e.args)
		if got != e.want || !e.want.fits(verdict, guards.Trace) {
			return fmt.Sprintf("call %d%#x gives %+v by verdict %#x, want %+v", e.nr, e.args, got, verdict, e.want)
		}
	}
	return ""
}

func (o outcome) fits(verdict uint32, tracing bool) bool {
	switch {
	case o.do == Allow:
		return verdict == allowed || tracing && verdict == traced
	case o.do == Ignore, o.do == Fail:
		return verdict == failing(o.errno)
	case o.do == Emulate, o.do == Supply: // This filter has no listener.
		return verdict == failing(unix.ENOSYS)
	case tracing:
		return verdict == traced
	case o.errno == 0:
		return verdict == allowed
	default:
		return verdict == failing(o.errno)
	}
}

func TestTheFilterMeetsEveryExpectation(t *testing.T) {
	list := expected()
	for _, guards := range everyGuards() {
		if why := list.unmet(t, guards, For(guards)); why != "" {
			t.Fatalf("%+v: %s", guards, why)
		}
	}
}

// A row that fails here needs a line in expected_test.go, or does nothing.
func TestNoRowCanBeRemovedUnnoticed(t *testing.T) {
	list, noticed := expected(), map[string]bool{}
	for _, guards := range everyGuards() {
		whole := For(guards)
		for i, rule := range whole.rules {
			row := fmt.Sprintf("call %d %q, action %d, errno %d, when %+v", rule.Nr, rule.Name, rule.Do, rule.Errno, rule.When)
			if noticed[row] || onlyWatches(rule.Do) {
				continue
			}
			less := &Table{rules: slices.Delete(slices.Clone(whole.rules), i, i+1), traced: whole.traced}
			less.filter = less.compile()
			ofCall := slices.DeleteFunc(slices.Clone(list), func(e expectation) bool { return e.nr != rule.Nr })
			noticed[row] = ofCall.unmet(t, guards, whole) == "" && ofCall.unmet(t, guards, less) != ""
		}
	}
	for row, was := range noticed {
		if !was {
			t.Errorf("no expectation fails without the row for %s", row)
		}
	}
	t.Logf("removed %d rows in turn", len(noticed))
}
