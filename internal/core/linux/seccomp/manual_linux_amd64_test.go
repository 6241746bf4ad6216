package seccomp

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/filter.md")

const (
	manualPath = "../../../../docs/filter.md"
	remake     = "go test ./internal/core/linux/seccomp -run TestTheManual -update"
	preface    = `# The system call filter

This page lists every rule of the Linux filter on x86-64. arm64 has the same rules for the calls that it has.
[how-it-works.md](how-it-works.md#the-filter-the-broker-and-the-reporter) describes the tracer and the listener.

The page is generated from the filter's rules. To remake it, run
` + "`%[2]s`" + `.

## Reading the rules

- Calls that have the same rules are listed together. A row that names no call belongs to the calls above it.
- The first of a call's rows that applies, and whose condition holds, decides. A call with no such row is allowed.
- A call of another architecture, or with a number above %[1]d, fails with ENOSYS.
- Arguments count from 0. A condition tests an argument's low 32 bits, unless it says "high".
- A semicolon separates alternatives.

The "Applies" column names settings that confine derives from the policy and the host:

| Setting | Meaning |
| --- | --- |
| Trace | The run has a tracer. Without one, a row for the tracer fails with the error in brackets, or else allows the call |
| WatchReads | Blocked reads are reported |
| WatchMappings | Mappings that the address-space limit refuses are reported |
| WatchMemory | The meter follows memory between its samples |
| BoundFiles | There is a file-size limit |
| Devices | A device is granted |
| NoSetuid | Files may not get the set-user-ID or set-group-ID bit |
| SharedHost | The run has no namespaces: the landlock backend |
| BrokerTruncate | This kernel's Landlock does not check truncation |
| Offline | The run may hold no internet socket |
| Session | The sandbox serves many commands |
| Supply | The helper hands over terminals, and the files about names. Rows for the listener fail with ENOSYS without one |
| Loopback | The run has an emulated network |
| SocketsLandlock, SocketsBrokered, SocketsClosed | Landlock checks connections to socket files, or the tracer makes them, or neither can |

## Rules

| Calls | Condition | Outcome | Applies | Reason |
| --- | --- | --- | --- | --- |
`
)

var outcomes = map[Action]string{
	Allow: "Allowed", Ignore: "Succeeds and does nothing", Fail: "Fails", Refuse: "Fails and is reported",
	WatchPath: "Tracer watches", WatchAddress: "Tracer watches", WatchSignal: "Tracer watches", WatchMapping: "Tracer watches",
	Measure: "Tracer tells the meter", Spawn: "Tracer counts it",
	BrokerPath: "Tracer performs it, in a writable path only", BrokerConnect: "Tracer connects, to a permitted socket only",
	VetTarget: "Tracer allows it on the run's processes only", VetAllocation: "Tracer allows it within the limit only",
	RefuseSetuid: "Tracer refuses the bits", Unpack: "Tracer turns it into openat", AskForAccess: "Tracer has it ask to read and write",
	Substitute: "Tracer substitutes a harmless socket", Pretend: "Tracer has it succeed and do nothing",
	VetObject: "Tracer allows it on the run's objects only", NamePeer: "Tracer corrects the address",
	Emulate: "Listener emulates it", Supply: "Listener hands over a descriptor",
}

// A setting is a bit for each switch of plan.Guards, and then one for each socket mode.
type setting uint

// everySetting returns all guards that a backend can choose, and the name of each bit.
func everySetting() (all map[setting]plan.Guards, names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[plan.Guards]()) {
		if field.Type.Kind() == reflect.Bool {
			names = append(names, field.Name)
		}
	}
	all = map[setting]plan.Guards{}
	for m, mode := range []plan.SocketMode{plan.SocketsLandlock, plan.SocketsBrokered, plan.SocketsClosed} {
		for s := range setting(1) << len(names) {
			guards := plan.Guards{Sockets: mode}
			for i, name := range names {
				reflect.ValueOf(&guards).Elem().FieldByName(name).SetBool(s>>i&1 != 0)
			}
			if (!guards.Supply || guards.SharedHost && guards.Trace) && (!guards.Loopback || guards.Supply && guards.Offline) {
				all[s|1<<(len(names)+m)] = guards
			}
		}
	}
	return all, append(names, "SocketsLandlock", "SocketsBrokered", "SocketsClosed")
}

// A row is a rule, with the settings that have it and the rows that outrank it.
type row struct {
	*Rule
	under map[setting]bool
	after []*row
}

func collectRows(settings []setting, guards map[setting]plan.Guards) (rows []*row) {
	byCall := map[int64][]*row{}
	for _, s := range settings {
		var previous *row
		for _, r := range For(guards[s]).Rules() {
			at := slices.IndexFunc(byCall[r.Nr], func(o *row) bool {
				return o.Do == r.Do && o.Errno == r.Errno && o.Why == r.Why && slices.Equal(o.When, r.When)
			})
			if at < 0 {
				at = len(byCall[r.Nr])
				byCall[r.Nr] = append(byCall[r.Nr], &row{Rule: r, under: map[setting]bool{}})
				rows = append(rows, byCall[r.Nr][at])
			}
			this := byCall[r.Nr][at]
			this.under[s] = true
			if previous != nil && previous.Nr == r.Nr && !slices.Contains(this.after, previous) {
				this.after = append(this.after, previous)
			}
			previous = this
		}
	}
	return rows
}

// applies describes the settings that have r, as alternatives with no needless term.
func (r *row) applies(settings []setting, names []string) string {
	if len(r.under) == len(settings) {
		return "Always"
	}
	var alternatives []string
	covered := map[setting]bool{}
	for _, s := range settings {
		if !r.under[s] || covered[s] {
			continue
		}
		matters := setting(1)<<len(names) - 1
		// Terms that are off go first, so that a socket mode is named by itself.
		for _, on := range []setting{0, 1} {
			for i := range names {
				fewer := matters &^ (1 << i)
				if s>>i&1 == on && !slices.ContainsFunc(settings, func(o setting) bool { return (o^s)&fewer == 0 && !r.under[o] }) {
					matters = fewer
				}
			}
		}
		for _, o := range settings {
			covered[o] = covered[o] || (o^s)&matters == 0
		}
		var terms []string
		for i, name := range names {
			if matters>>i&1 != 0 {
				terms = append(terms, []string{"not ", ""}[s>>i&1]+name)
			}
		}
		alternatives = append(alternatives, strings.Join(terms, " and "))
	}
	return strings.Join(alternatives, "; or ")
}

func (r *row) condition() string {
	var terms []string
	for _, c := range r.When {
		term, relation := fmt.Sprint("arg", c.Arg), "=="
		if c.High {
			term = "high " + term
		}
		if c.Mask != ^uint32(0) {
			term += fmt.Sprintf(" & %#x", c.Mask)
		}
		if c.Not {
			relation = "!="
		}
		terms = append(terms, fmt.Sprintf("`%s %s %#x`", term, relation, c.Value))
	}
	if _, detail, found := strings.Cut(r.Name, "("); found {
		return strings.Join(terms, " and ") + " (" + detail
	}
	return strings.Join(terms, " and ")
}

func (r *row) outcome() string {
	if r.Errno == 0 {
		return outcomes[r.Do]
	}
	return outcomes[r.Do] + " (" + unix.ErrnoName(r.Errno) + ")"
}

// A line is one row of the page, without its call.
type line struct{ condition, outcome, applies, reason string }

// addLine joins neighbours that differ only in their conditions, which keeps the order of the rules.
func addLine(lines []line, next line) []line {
	if len(lines) > 0 {
		last := &lines[len(lines)-1]
		same := last.outcome == next.outcome && last.applies == next.applies && last.reason == next.reason
		if same && last.condition != "" && next.condition != "" {
			last.condition += "; or " + next.condition
			return lines
		}
	}
	return append(lines, next)
}

// tableOf writes the lines once for all the calls that have the same ones.
func tableOf(lines map[string][]line) string {
	var table strings.Builder
	calls, written := slices.Sorted(maps.Keys(lines)), map[string]bool{}
	for _, call := range calls {
		if written[call] {
			continue
		}
		var alike []string
		for _, other := range calls {
			if slices.Equal(lines[other], lines[call]) {
				alike = append(alike, "`"+other+"`")
				written[other] = true
			}
		}
		heading := strings.Join(alike, ", ")
		for _, l := range lines[call] {
			fmt.Fprintf(&table, "| %s | %s | %s | %s | %s |\n", heading, l.condition, l.outcome, l.applies, l.reason)
			heading = ""
		}
	}
	return table.String()
}

// callNames reads the names from the source of x/sys, which has no table of them.
func callNames(t *testing.T) map[int64]string {
	dir, err := exec.Command(testenv.Tool(t, "go"), "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "zsysnum_linux_amd64.go"))
	if err != nil {
		t.Fatal(err)
	}
	names := map[int64]string{}
	for _, match := range regexp.MustCompile(`SYS_(\w+) += (\d+)`).FindAllStringSubmatch(string(source), -1) {
		nr, _ := strconv.ParseInt(match[2], 10, 64) // They are digits.
		names[nr] = strings.ToLower(match[1])
	}
	return names
}

func TestTheManualListsEveryRule(t *testing.T) {
	calls := callNames(t)
	guards, names := everySetting()
	settings := slices.Sorted(maps.Keys(guards))
	rows := collectRows(settings, guards)
	slices.SortStableFunc(rows, func(a, b *row) int { return strings.Compare(calls[a.Nr], calls[b.Nr]) })

	lines, written := map[string][]line{}, map[*row]bool{}
	var write func(*row)
	write = func(r *row) {
		if written[r] {
			return
		}
		written[r] = true
		for _, earlier := range r.after {
			write(earlier)
		}
		if r.Why == "" || outcomes[r.Do] == "" || calls[r.Nr] == "" {
			t.Fatalf("the rule %+v lacks a reason, a described outcome or a named call", *r.Rule)
		}
		reason := strings.ToUpper(r.Why[:1]) + r.Why[1:]
		lines[calls[r.Nr]] = addLine(lines[calls[r.Nr]], line{r.condition(), r.outcome(), r.applies(settings, names), reason})
	}
	for _, r := range rows {
		write(r)
	}
	page := fmt.Sprintf(preface, highestKnown, remake) + tableOf(lines)
	if *update {
		if err := os.WriteFile(manualPath, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(manualPath); err != nil || string(got) != page {
		t.Errorf("docs/filter.md is stale or missing; remake it with: %s", remake)
	}
}
