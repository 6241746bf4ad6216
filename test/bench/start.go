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
func inBursts(once contender) contender {
	return func() sample {
		samples := make([]sample, 25)
		for i := range samples {
			samples[i] = once()
		}
		time.Sleep(50 * time.Millisecond)
		return median(samples)
	}
}

func afterAPause(once contender) contender {
	return func() sample {
		time.Sleep(20 * time.Millisecond)
		return once()
	}
}

func (b bench) peer() sample { return run(b.wrapped("/bin/true")) }

func (b bench) viaCommand(backend string) contender {
	return func() sample { return run(b.confined([]string{"--backend", backend}, "/bin/true")) }
}

func (b bench) viaRun(backend string) contender {
	return func() sample {
		began := time.Now()
		res := confine.Run(context.Background(), confine.Command{Args: []string{"/bin/true"}, Root: b.root, Backend: confine.Backend(backend)})
		if res.Status != confine.StatusOK {
			log.Panicf("%s: %s", res.Status, res.Stderr)
		}
		return timed(time.Since(began))
	}
}

func startCommand(b bench) {
	b.compare("`confine run --root R -- /bin/true`", "bubblewrap", 8, inBursts(b.peer), func(backend string) contender { return inBursts(b.viaCommand(backend)) })
	run(b.bare("git", "init", "-q"))
	b.compare("The same in project mode", "bubblewrap", 8, inBursts(b.peer), func(backend string) contender {
		return inBursts(func() sample { return run(b.bare(b.confine, "run", "--backend", backend, "--", "/bin/true")) })
	})
	check(os.RemoveAll(b.root + "/.git"))
}

func startLibrary(b bench) {
	heap := make([]byte, 2<<30)
	for i := 0; i < len(heap); i += 4096 {
		heap[i] = 1
	}
	b.compare("`confine.Run` back to back, from a 2 GB heap", "bubblewrap", 8, inBursts(b.peer), func(backend string) contender { return inBursts(b.viaRun(backend)) })
	b.compare("The same after 20 ms pauses", "bubblewrap", 3, inBursts(afterAPause(b.peer)), func(backend string) contender { return inBursts(afterAPause(b.viaRun(backend))) })
	runtime.KeepAlive(heap)
	debug.FreeOSMemory()
}

func manyAtOnce(b bench) {
	const total = 400
	perRun := func(backend string, width int) contender {
		return func() sample {
			var started atomic.Int64
			var all sync.WaitGroup
			began := time.Now()
			for range width {
				all.Go(func() {
					for started.Add(1) <= total {
						b.viaRun(backend)()
					}
				})
			}
			all.Wait()
			return timed(time.Since(began) / total)
		}
	}
	b.compare("200 runs at once, for each", "20 at once on `namespace`", 3, perRun(backends[0], 20), func(backend string) contender { return perRun(backend, 200) })
}

// idle measures confine's own processes, which are all of the tree but the command.
func idle(b bench) {
	cmd := b.confined(nil, "sleep", "30")
	check(cmd.Start())
	megabytes, cpu := atRest(cmd.Process.Pid)
	check(cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait() // It ends by that signal.
	fmt.Printf("\nBeside an idle command confine holds %.1f MB of proportional set size, and uses %v of CPU in 3 s.\n", megabytes, cpu)
}

// atRest measures a tree for three seconds.
func atRest(top int) (megabytes float64, cpu time.Duration) {
	measure := func() (kibibytes, nanoseconds int) {
		for pids := []string{strconv.Itoa(top)}; len(pids) > 0; pids = pids[1:] {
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
	return float64(size) / 1024, time.Duration(after - before)
}

func read(name string) string {
	text, _ := os.ReadFile(name) // A thread may have ended.
	return string(text)
}

func firstNumber(text string) (n int) {
	_, _ = fmt.Sscan(text, &n) // No number counts as zero.
	return n
}
