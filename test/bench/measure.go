//go:build linux

package main

import (
	"fmt"
	"log"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
)

// sample is one measurement. A count that was not taken is negative.
type sample struct {
	took                 time.Duration
	switches, migrations int64
}

func timed(took time.Duration) sample { return sample{took, -1, -1} }

type contender func() sample

var backends = []string{"namespace", "landlock"}

const header = "| Work | Peer | Peer's time | `namespace` | `landlock` | Context switches | Migrations |\n| --- | --- | --- | --- | --- | --- | --- |\n"

// compare prints a row: the peer, and then each backend as a ratio to it. Counts are in that order too.
func (b bench) compare(name, peerName string, rounds int, peer contender, on func(backend string) contender) {
	m := b.medians(rounds, peer, on(backends[0]), on(backends[1]))
	counts := func(of func(sample) int64) string {
		var cells []string
		for _, s := range m {
			if of(s) < 0 {
				return "not counted"
			}
			cells = append(cells, fmt.Sprint(of(s)))
		}
		return strings.Join(cells, " / ")
	}
	ratio := func(s sample) float64 { return float64(s.took) / float64(m[0].took) }
	fmt.Printf("| %s | %s | %.1f ms | %.2f | %.2f | %s | %s |\n", name, peerName, m[0].took.Seconds()*1000, ratio(m[1]), ratio(m[2]),
		counts(func(s sample) int64 { return s.switches }), counts(func(s sample) int64 { return s.migrations }))
}

// medians runs each contender in turn, starting with another one in each round.
func (b bench) medians(rounds int, contenders ...contender) []sample {
	samples := make([][]sample, len(contenders))
	for round := range max(int(float64(rounds)*b.scale), 1) {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			samples[i] = append(samples[i], contenders[i]())
		}
	}
	out := make([]sample, len(samples))
	for i, list := range samples {
		out[i] = median(list)
	}
	return out
}

func median(list []sample) sample {
	middle := func(of func(sample) int64) int64 {
		values := make([]int64, len(list))
		for i, s := range list {
			values[i] = of(s)
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return sample{
		time.Duration(middle(func(s sample) int64 { return int64(s.took) })),
		middle(func(s sample) int64 { return s.switches }), middle(func(s sample) int64 { return s.migrations }),
	}
}

// run measures cmd with all of its descendants. A command that fails measures nothing.
func run(cmd *exec.Cmd) sample {
	runtime.LockOSThread() // The counters pass from this thread to its children.
	defer runtime.UnlockOSThread()
	switches, migrations := count(unix.PERF_COUNT_SW_CONTEXT_SWITCHES), count(unix.PERF_COUNT_SW_CPU_MIGRATIONS)
	began := time.Now()
	if err := cmd.Run(); err != nil {
		log.Panicf("%s: %v", cmd, err)
	}
	return sample{time.Since(began), switches(), migrations()}
}

// count counts an event in the programs that this thread starts, until read is called.
func count(event uint64) (read func() int64) {
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: event, Bits: unix.PerfBitDisabled | unix.PerfBitInherit | unix.PerfBitEnableOnExec}
	fd, err := unix.PerfEventOpen(&attr, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return func() int64 { return -1 }
	}
	return func() (total int64) {
		defer unix.Close(fd)
		_, err := unix.Read(fd, sys.View(&total))
		check(err)
		return total
	}
}

// printWakeUp shows what it costs here to wake another processor, which most figures depend on.
func printWakeUp() {
	var allowed unix.CPUSet
	check(unix.SchedGetaffinity(0, &allowed))
	var cpus []int
	for cpu := 0; len(cpus) < min(allowed.Count(), 2); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	fmt.Printf("A round trip through two pipes takes %v between processors, and %v on one.\n\n", roundTrip(cpus[0], cpus[len(cpus)-1]), roundTrip(cpus[0], cpus[0]))
}

func roundTrip(here, there int) time.Duration {
	const trips = 10000
	var out, back [2]int
	check(unix.Pipe2(out[:], unix.O_CLOEXEC))
	check(unix.Pipe2(back[:], unix.O_CLOEXEC))
	took := make(chan time.Duration)
	play := func(cpu, from, to int) {
		runtime.LockOSThread() // The thread ends with the goroutine, and its affinity with it.
		var only unix.CPUSet
		only.Set(cpu)
		check(unix.SchedSetaffinity(0, &only))
		began, ball := time.Now(), []byte{0}
		for range trips {
			_, err := syscall.Read(from, ball)
			check(err)
			_, err = syscall.Write(to, ball)
			check(err)
		}
		took <- time.Since(began)
	}
	_, err := syscall.Write(out[1], []byte{0})
	check(err)
	go play(there, out[0], back[1])
	go play(here, back[0], out[1])
	return (min(<-took, <-took) / trips).Round(100 * time.Nanosecond)
}
