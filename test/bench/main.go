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

// roles are the work that this program does when a row runs a copy of it.
var roles = map[string]func(){"-open": openRepeatedly, "-stream": sendOverLoopback, "-connect": connectRepeatedly}

// inRole measures a copy of this program.
func (b bench) inRole(name string, rounds int, role string) {
	self, err := os.ReadFile("/proc/self/exe")
	check(err)
	check(os.WriteFile(b.root+"/role", self, 0o755))
	b.againstBare(name, rounds, nil, b.root+"/role", role)
}

func main() {
	if len(os.Args) == 2 && roles[os.Args[1]] != nil {
		roles[os.Args[1]]()
		return
	}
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
	printWakeUp()
	fmt.Print(header)
	for _, r := range []row{
		{"grep", searchTree}, {"tar", unpack}, {"python", importModules}, {"gcc", compileC}, {"make", makeInParallel}, {"go", buildGo},
		{"call", harmlessCall}, {"start", startCommand}, {"library", startLibrary}, {"parallel", manyAtOnce},
		{"loopback", loopback}, {"stdout", stream}, {"mounts", amongMounts}, {"session", inSession}, {"idle", idle}, {"idle-session", idleSession},
	} {
		if chosen.MatchString(r.name) {
			r.run(b)
		}
	}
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

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
