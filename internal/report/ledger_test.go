package report

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/report/hint"
)

func TestFloodsCannotPushOutARealDenial(t *testing.T) {
	l := Ledger{Tolerate: []string{"/noise"}}
	for i := range 100_000 {
		l.Add(plan.Denial{Op: plan.OpWrite, Target: "/noise/" + strconv.Itoa(i)})
		l.Add(plan.Denial{Op: plan.OpWrite, Target: "/again"})
	}
	l.Add(plan.Denial{Op: plan.OpWrite, Target: "/real"})
	list := l.List()
	if !slices.Contains(list, plan.Denial{Op: plan.OpWrite, Target: "/real", Count: 1}) || !slices.Contains(list, plan.Denial{Op: plan.OpWrite, Target: "/again", Count: 100_000}) {
		t.Errorf("a real denial is missing from %d", len(list))
	}
	if len(list) != maxTolerated+3 {
		t.Errorf("the list has %d entries", len(list))
	}
}

func TestFloodsCannotPushOutARefusedRename(t *testing.T) {
	l := Ledger{Tolerate: []string{"/noise"}}
	rename := func(dir string) plan.Denial {
		return plan.Denial{Op: plan.OpWrite, Target: dir, Count: 1, Tolerated: true, Hint: hint.CopyOverlay}
	}
	isReal := func(d plan.Denial) bool { return !d.Tolerated }
	for i := range 2 * maxTolerated {
		l.Add(plan.Denial{Op: plan.OpWrite, Target: "/noise/" + strconv.Itoa(i)})
	}
	for i := range maxRenames {
		l.Add(rename("/" + strconv.Itoa(i)))
	}
	l.Add(rename("/noise/folder"))
	if list := l.List(); !slices.Contains(list, rename("/"+strconv.Itoa(maxRenames-1))) || slices.ContainsFunc(list, isReal) {
		t.Errorf("a rename is missing or real: the list ends with %v", list[len(list)-1])
	}
	l.Add(rename("/one more"))
	if !slices.ContainsFunc(l.List(), isReal) {
		t.Error("a rename that the overlay cannot review is tolerated")
	}
}

func TestAFullListCountsTheRestAndStillNamesLimits(t *testing.T) {
	var l Ledger
	for i := range maxReal + 10 {
		l.Add(plan.Denial{Op: plan.OpWrite, Target: strconv.Itoa(i) + strings.Repeat("x", 2*maxTarget)})
	}
	l.Limits.Memory = 256 << 20
	l.Add(plan.LimitHit(plan.MaxMemory))
	list := l.List()
	want := []plan.Denial{{Op: plan.OpWrite, Target: Others, Count: 10}, {Op: plan.OpLimit, Target: "maxMemory", Count: 1, Hint: "--max-memory 512MiB"}}
	if !slices.Equal(list[maxReal:], want) || len(list[0].Target) != maxTarget {
		t.Errorf("the list ends with %v", list[maxReal:])
	}
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		glob, target string
		want         bool
	}{
		{"/a/b", "/a/b", true}, {"/a/b/", "/a/b/c", true}, {"/a/b", "/a/bc", false}, {"/a/b", "/a", false},
		{"/a/*", "/a/b/c", true}, {"/a/*/d", "/a/b/c/d", false}, {"/a/**/d", "/a/b/c/d", true}, {"/a/**/d", "/a/d", true},
		{"/a/**/d", "/a/bd", false}, {"/a/?", "/a/b", true}, {"/a?b", "/a/b", false}, {"*.log", "/var/x.log", true},
		{"*.log", "/var/x.logs", false}, {"*:0", "192.0.2.1:0", true}, {"*:0", "192.0.2.1:80", false}, {"", "/a", false},
	} {
		if got := Match(c.glob, c.target); got != c.want {
			t.Errorf("Match(%q, %q) = %t", c.glob, c.target, got)
		}
	}
	began := time.Now()
	if Match(strings.Repeat("*a", 100)+"b", strings.Repeat("a", maxTarget)) || time.Since(began) > 5*time.Second {
		t.Error("a hostile target matched, or took exponential time")
	}
}

func TestAHarmlessAttemptIsToleratedOnlyAsItsOwnKind(t *testing.T) {
	var l Ledger
	l.Add(plan.Denial{Op: plan.OpWrite, Target: "/usr/lib/python3/__pycache__/os.pyc"})
	l.Add(plan.Denial{Op: plan.OpRead, Target: "/usr/lib/python3/__pycache__/os.pyc"})
	if list := l.List(); !list[0].Tolerated || list[1].Tolerated {
		t.Errorf("got %v", list)
	}
}

func TestHintsAreSafeToPaste(t *testing.T) {
	for value, want := range map[string]string{"/a/b.c": "/a/b.c", "/a b": "'/a b'", "/a$(x)b": "'/a$(x)b'", "/it's": `'/it'\''s'`} {
		if got := plan.Flag("--write", value); got != "--write "+want {
			t.Errorf("got %s", got)
		}
	}
}

func TestTheManualListsEveryHarmlessAttempt(t *testing.T) {
	manual, err := os.ReadFile("../../docs/denials.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, h := range HarmlessAttempts {
		if row := "| `" + string(h.Op) + "` | `" + h.Glob + "` | " + strings.ToUpper(h.Why[:1]) + h.Why[1:] + " |"; !strings.Contains(string(manual), row) {
			t.Errorf("it lacks %s", row)
		}
	}
}

func TestGrantedConnectionsLeaveRoomForDenials(t *testing.T) {
	var l Ledger
	for port := range 4 * maxReal {
		l.AddAttempt(plan.Denial{Op: plan.OpConnect, Target: "192.0.2.1:" + strconv.Itoa(port+1)})
	}
	l.Add(plan.Denial{Op: plan.OpWrite, Target: "/real"})
	if list := l.List(); len(list) != 4*maxReal+1 || list[len(list)-1].Target != "/real" {
		t.Errorf("the list has %d entries", len(list))
	}
}

func TestEachDenialIsSentOnceAndItsRepeatsAreCounted(t *testing.T) {
	var sent []plan.Denial
	l := Ledger{OnNew: func(d plan.Denial) { sent = append(sent, d) }}
	for _, target := range []string{"/a", "/b", "/a", "/a"} {
		l.Add(plan.Denial{Op: plan.OpWrite, Target: target})
	}
	want := []plan.Denial{{Op: plan.OpWrite, Target: "/a", Count: 1}, {Op: plan.OpWrite, Target: "/b", Count: 1}, {Op: plan.OpWrite, Target: "/a", Count: 2}}
	if got := append(sent, l.Repeats()...); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
