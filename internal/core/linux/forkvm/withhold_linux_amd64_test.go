package forkvm

import (
	"flag"
	"os"
	"os/exec"
	"reflect"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
)

var static = flag.Bool("static", false, "this binary is static and has no counters, so its forks can do without its variables")

// A released binary withholds more than a test binary may. So this builds the
// test again as a release is built, and takes a child through every instruction.
func TestAChildOfAStaticBinaryNeedsOnlyCodeStackAndArena(t *testing.T) {
	if !*static {
		again := exec.Command(testenv.Tool(t, "go"), "test", "-vet=off", "-count=1", "-run", t.Name(), ".", "-static")
		again.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-cover=false")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	withholdVariables()
	TestOnlyAnAllowedFailureLetsAScriptGoOn(t)

	onHeap := make([]byte, 1<<20)
	page := Int(os.Getpagesize())
	var end Label
	s := new(Book).New()
	probe := func(address uintptr) Arg {
		return s.Call(unix.SYS_MADVISE, Int(address)&^(page-1), page, Int(unix.MADV_NORMAL)).AllowAny().Result()
	}
	other, err := unix.Mmap(-1, 0, int(page), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	withheld = false // The mapping above is newer than the first fork.
	s.Report(1, []Arg{
		probe(reflect.ValueOf(&withheld).Pointer()),
		probe(reflect.ValueOf(&onHeap[1<<19]).Pointer()),
		probe(reflect.ValueOf(other).Pointer()),
		probe(reflect.ValueOf(perform).Pointer()),
	})
	s.Jump(&end)
	s.Report(2, nil)
	s.Mark(&end)
	const absent = -int32(unix.ENOMEM)
	if got := reportsOf(t, s); len(got) != 1 || got[0].Values != [5]int32{absent, absent, absent, 0} {
		t.Errorf("the child finds %v of the variables, heap, other mappings and code; only code should be there", got)
	}
}
