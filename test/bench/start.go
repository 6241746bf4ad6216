//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/confine/confine"
)

// inBursts is the median of runs made back to back, so that a contender pays
// for its own clean-up and not for the other's.
func inBursts(once func() time.Duration) func() time.Duration {
	return func() time.Duration {
		times := make([]time.Duration, 25)
		for i := range times {
			times[i] = once()
		}
		time.Sleep(50 * time.Millisecond)
		return median(times)
	}
}

func afterAPause(once func() time.Duration) func() time.Duration {
	return func() time.Duration {
		time.Sleep(20 * time.Millisecond)
		return once()
	}
}

func (b bench) peer() time.Duration { return run(b.wrapped("/bin/true")) }

func (b bench) viaRun() time.Duration {
	began := time.Now()
	if res := confine.Run(context.Background(), confine.Command{Args: []string{"/bin/true"}, Root: b.root}); res.Status != confine.StatusOK {
		log.Panicf("%s: %s", res.Status, res.Stderr)
	}
	return time.Since(began)
}

func startCommand(b bench) {
	command := func() time.Duration { return run(b.confined(nil, "/bin/true")) }
	m := b.medians(300, command, b.peer)
	report("confine run /bin/true, alternating", m[0], m[1], "bubblewrap", 1)
	m = b.medians(12, inBursts(command), inBursts(b.peer))
	report("confine run /bin/true, back to back", m[0], m[1], "bubblewrap", 1)
}

func startLibrary(b bench) {
	heap := make([]byte, 2<<30)
	for i := 0; i < len(heap); i += 4096 {
		heap[i] = 1
	}
	m := b.medians(12, inBursts(b.viaRun), inBursts(b.peer))
	report("confine.Run back to back, 2 GB heap", m[0], m[1], "bubblewrap", 0.65)
	m = b.medians(100, afterAPause(b.viaRun), afterAPause(b.peer))
	report("confine.Run after 20 ms pauses", m[0], m[1], "bubblewrap", 0.35)
	other, turn := b, 0
	other.root = filepath.Dir(b.root) + "/other"
	check(os.Mkdir(other.root, 0o755))
	m = b.medians(100, afterAPause(func() time.Duration { turn++; return []bench{b, other}[turn%2].viaRun() }), afterAPause(b.peer))
	report("the same, with another root each time", m[0], m[1], "bubblewrap", 0.35)
	runtime.KeepAlive(heap)
	debug.FreeOSMemory()
}

func manyAtOnce(b bench) {
	const total = 600
	perRun := func(width int) func() time.Duration {
		return func() time.Duration {
			var started atomic.Int64
			var all sync.WaitGroup
			began := time.Now()
			for range width {
				all.Go(func() {
					for started.Add(1) <= total {
						b.viaRun()
					}
				})
			}
			all.Wait()
			return time.Since(began) / total
		}
	}
	m := b.medians(5, perRun(200), perRun(20))
	report("200 runs at once, per run", m[0], m[1], "20 at once", 1.3)
}

// idle measures confine's own processes, which are all of the tree but the command.
func idle(b bench) {
	cmd := b.confined(nil, "sleep", "30")
	check(cmd.Start())
	measure := func() (kibibytes, nanoseconds int) {
		for pids := []string{strconv.Itoa(cmd.Process.Pid)}; len(pids) > 0; pids = pids[1:] {
			dir := "/proc/" + pids[0]
			if read(dir+"/comm") == "sleep\n" {
				continue
			}
			_, rest, found := strings.Cut(read(dir+"/smaps_rollup"), "\nPss:")
			if !found {
				log.Panicf("%s cannot be read: this row needs root", dir)
			}
			kibibytes += firstNumber(rest)
			threads, _ := filepath.Glob(dir + "/task/*")
			for _, thread := range threads {
				nanoseconds += firstNumber(read(thread + "/schedstat"))
				pids = append(pids, strings.Fields(read(thread+"/children"))...)
			}
		}
		return kibibytes, nanoseconds
	}
	time.Sleep(time.Second)
	_, before := measure()
	time.Sleep(3 * time.Second)
	size, after := measure()
	check(cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait() // It ends by that signal.
	fmt.Printf("beside an idle command: %.1f MB of proportional set size (bar 20), %v of CPU in 3 s\n", float64(size)/1024, time.Duration(after-before))
}

func read(name string) string {
	text, _ := os.ReadFile(name) // A thread may have ended.
	return string(text)
}

func firstNumber(text string) (n int) {
	_, _ = fmt.Sscan(text, &n) // No number counts as zero.
	return n
}
