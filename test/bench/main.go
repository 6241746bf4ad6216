//go:build linux

// Command bench measures confine beside bubblewrap and beside no sandbox at all.
// The contenders of each row take turns, so that they meet the same machine.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// bench is what every row needs.
type bench struct {
	confine, root string
	// scale multiplies the number of rounds.
	scale float64
}

type row struct {
	name string
	run  func(bench)
}

func main() {
	only := flag.String("only", "", "run the rows whose name matches this `regexp`")
	binary := flag.String("confine", "", "measure this `binary` instead of building one")
	scale := flag.Float64("scale", 1, "multiply the number of rounds")
	flag.Parse()
	log.SetFlags(0)
	chosen, err := regexp.Compile(*only)
	check(err)
	work, err := os.MkdirTemp("", "confine-bench-")
	check(err)
	defer os.RemoveAll(work)
	b := bench{confine: *binary, root: filepath.Join(work, "root"), scale: *scale}
	check(os.Mkdir(b.root, 0o755))
	if b.confine == "" {
		b.confine = filepath.Join(work, "confine")
		build := exec.Command("go", "build", "-o", b.confine, "github.com/confine/confine/cmd/confine")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		run(build)
	}
	fmt.Printf(columns, "", "confine", "against", "", "ratio", "bar")
	for _, r := range []row{
		{"start", startCommand}, {"library", startLibrary}, {"parallel", manyAtOnce}, {"gcc", compileC},
		{"go", buildGo}, {"tar", unpack}, {"stdout", stream}, {"idle", idle}, {"mounts", amongMounts},
	} {
		if chosen.MatchString(r.name) {
			r.run(b)
		}
	}
}

const columns = "%-40s %10s %10s %-12s %6s %6s\n"

func report(name string, ours, theirs time.Duration, against string, bar float64) {
	show := func(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }
	fmt.Printf(columns, name, show(ours), show(theirs), against, fmt.Sprintf("%.2f", float64(ours)/float64(theirs)), fmt.Sprintf("%.2f", bar))
}

// medians runs each contender in turn, after one round to warm up. A contender returns its own time.
func (b bench) medians(rounds int, contenders ...func() time.Duration) []time.Duration {
	times := make([][]time.Duration, len(contenders))
	for round := range max(int(float64(rounds)*b.scale), 1) + 1 {
		for i, contender := range contenders {
			if took := contender(); round > 0 {
				times[i] = append(times[i], took)
			}
		}
	}
	out := make([]time.Duration, len(times))
	for i, list := range times {
		out[i] = median(list)
	}
	return out
}

func median(list []time.Duration) time.Duration {
	slices.Sort(list)
	return list[len(list)/2]
}

func (b bench) confined(flags []string, args ...string) *exec.Cmd {
	return exec.Command(b.confine, slices.Concat([]string{"run", "--root", b.root}, flags, []string{"--"}, args)...)
}

func (b bench) wrapped(args ...string) *exec.Cmd {
	return exec.Command("bwrap", append([]string{
		"--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
		"--bind", b.root, b.root, "--chdir", b.root,
	}, args...)...)
}

func (b bench) bare(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = b.root
	return cmd
}

// run returns how long cmd took. A command that fails measures nothing.
func run(cmd *exec.Cmd) time.Duration {
	began := time.Now()
	if err := cmd.Run(); err != nil {
		log.Panicf("%s: %v", cmd, err)
	}
	return time.Since(began)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
