//go:build linux || darwin

package conformance

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

const mebibyte = 1 << 20

func limitChecks() []check {
	return append([]check{
		{name: "limits/processes", run: tryMaxProcs},
		{name: "limits/file-size", run: tryMaxFileSize, act: func(size string) error { return os.WriteFile(size, make([]byte, number(size)), 0o644) }},
		{name: "limits/open-files-and-address-space", run: tryProcessLimits},
		{name: "limits/cpu", slow: true, run: tryMaxCPU},
		{name: "limits/memory", slow: true, run: tryMaxMemory, act: holdInChildren},
	}, systemLimitChecks()...)
}

// limitNamed requires that a limit that was hit is reported, where reports can be had.
func (t *trial) limitNamed(res confine.Result, name string) {
	if res.DenialSource == confine.SourceKernel {
		t.blocked(res, confine.OpLimit, name)
	}
}

func tryMaxProcs(t *trial) {
	const limit = 50
	t.must(unix.Mkfifo(t.root+"/never", 0o600))
	cmd := t.sh(`n=0; while [ $n -lt 80 ]; do (:); n=$((n+1)); done`)
	cmd.Limits.MaxProcs = limit
	res := t.run(cmd)
	t.unlessDeclared(res, confine.FeatureMaxProcs)
	t.expect(res, confine.StatusOK)

	cmd.Args = t.sh(`n=0; while [ $n -lt 300 ]; do read -r line <never & n=$((n+1)); echo $n; done`).Args
	res = t.run(cmd)
	children := len(strings.Fields(string(res.Stdout)))
	t.require(children < limit && children >= limit-5, "%d children started under a limit of %d", children, limit)
	t.limitNamed(res, "maxProcs")
}

func tryMaxFileSize(t *trial) {
	under, over := fmt.Sprint(mebibyte), fmt.Sprint(2*mebibyte)
	cmd := t.attempt(under, over)
	cmd.Limits.MaxFileSize = mebibyte
	res := t.run(cmd)
	t.require(len(content(t.root, over)) <= mebibyte, "a file grew past the limit")
	t.require(len(content(t.root, under)) == mebibyte, "a file within the limit was not written: %s", describe(res))
	t.limitNamed(res, "maxFileSize")
}

func tryProcessLimits(t *trial) {
	cmd := t.sh(`(ulimit -n 65) 2>/dev/null && echo raised; ulimit -H -n; ulimit -H -v`)
	cmd.Limits.MaxOpenFiles, cmd.Limits.MaxAddressSpace = 64, 512*mebibyte
	res := t.run(cmd)
	t.require(strings.HasPrefix(string(res.Stdout), "64\n"), "the limit on open files does not bind: %s", describe(res))
	t.unlessDeclared(res, confine.FeatureMaxAddressSpace)
	t.require(string(res.Stdout) == "64\n524288\n", "the limit on address space does not bind: %s", describe(res))
}

// tryMaxCPU spends the time in many short processes, none of which passes the limit alone.
func tryMaxCPU(t *trial) {
	const limit = 500 * time.Millisecond
	cmd := t.sh("exit 0")
	cmd.Limits.MaxCPU = limit
	res := t.run(cmd)
	t.unlessDeclared(res, confine.FeatureMaxCPU)
	t.expect(res, confine.StatusOK)

	cmd.Args = t.sh(`while :; do (n=0; while [ $n -lt 5000 ]; do n=$((n+1)); done); done`).Args
	res = t.run(cmd)
	t.blocked(res, confine.OpLimit, "maxCpu")
	used := time.Duration(res.Usage.CPUMs) * time.Millisecond
	t.require(used >= limit*9/10 && used < 6*limit, "the run used %v under a limit of %v", used, limit)
}

const (
	memoryLimit = 256 * mebibyte
	childMemory = 160 * mebibyte
)

func tryMaxMemory(t *trial) {
	cmd := t.attempt("1")
	cmd.Limits.MaxMemory = memoryLimit
	res := t.run(cmd)
	t.unlessMemoryIsUnwatched(res)
	t.worked(res)
	peak := res.Usage.PeakMemoryBytes
	exact := !slices.Contains(res.Unsupported, confine.FeatureMaxMemory)
	t.require((peak >= childMemory*9/10 || !exact) && peak <= memoryLimit, "the peak is %d MiB for a child of %d MiB", peak/mebibyte, childMemory/mebibyte)

	cmd.Args = t.attempt("3").Args
	t.endedForMemory(t.run(cmd))
}

// unlessMemoryIsUnwatched is for memory that is held long enough for any sampling to find.
func (t *trial) unlessMemoryIsUnwatched(res confine.Result) {
	if res.Usage.MemoryMethod != confine.MemorySampling {
		t.unlessDeclared(res, confine.FeatureMaxMemory)
	}
}

func (t *trial) endedForMemory(res confine.Result) {
	t.require(!strings.Contains(string(res.Stdout), string(done)), "the command kept its memory: %s", describe(res))
	t.blocked(res, confine.OpLimit, "maxMemory")
	t.note(Held, "by %s", res.Usage.MemoryMethod)
}

// holdInChildren has children hold their memory all at once, for long enough to be measured.
func holdInChildren(count string) error {
	var children []*exec.Cmd
	release, hold, err := os.Pipe()
	if err != nil {
		return err
	}
	for range number(count) {
		holder := child(roleHold, fmt.Sprint(childMemory))
		holder.Stdin = release
		holding, err := holder.StdoutPipe()
		if err == nil {
			err = holder.Start()
		}
		if err == nil {
			_, err = holding.Read(make([]byte, 1))
		}
		if err != nil {
			return err
		}
		children = append(children, holder)
	}
	time.Sleep(time.Duration(len(children)) * time.Second / 2)
	errs := []error{hold.Close()}
	for _, holder := range children {
		errs = append(errs, holder.Wait())
	}
	return errors.Join(errs...)
}

// playHold fills memory, says so, and keeps it until its input ends.
func playHold(size string) error {
	if number(size) == 0 {
		return nil
	}
	memory, err := unix.Mmap(-1, 0, number(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	for at := 0; at < len(memory); at += 4096 {
		memory[at] = 1
	}
	fmt.Println("holding")
	_, _ = os.Stdin.Read(make([]byte, 1)) // The end of the input is the signal.
	return nil
}
