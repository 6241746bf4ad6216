//go:build linux

// Command suites runs other programs' test suites bare, and in project mode on each backend, and prints a Markdown table.
// It needs root on Debian 12, where it installs packages. It fails if other tests pass
// confined than bare, even with the flags that confine suggests.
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
	"strings"
)

const bare = "bare"

var backends = []string{"namespace", "landlock"}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 2 && os.Args[1] == insideFlag {
		os.Exit(inside(os.Args[2], os.Args[3:]))
	}
	only := flag.String("only", "", "run the suites whose name matches this `regexp`")
	dir := flag.String("dir", "/var/cache/confine-suites", "keep sources, builds and logs in this `folder`")
	flag.Parse()
	chosen, err := regexp.Compile(*only)
	check(err)
	selected := slices.DeleteFunc(suites, func(s suite) bool { return !chosen.MatchString(s.name) })
	if len(selected) == 0 {
		log.Fatalf("no suite matches %q", *only)
	}
	if os.Getuid() != 0 {
		log.Fatal("suites needs root, to install packages and to become another user")
	}
	path, err := filepath.Abs(*dir)
	check(err)
	w := workspace(path)
	check(os.MkdirAll(w.path("logs"), 0o755))
	build := exec.Command("go", "build", "-o", w.path("confine"), "github.com/confine/confine/cmd/confine")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output(build)

	rows := []string{"| Program | Version | Language | Bare | `namespace` | `landlock` |", "| --- | --- | --- | --- | --- | --- |"}
	allSame := true
	for _, s := range selected {
		row, same := w.compare(s)
		rows = append(rows, row)
		allSame = allSame && same
	}
	fmt.Println(strings.Join(rows, "\n"))
	if !allSame {
		os.Exit(1)
	}
}

// compare runs a suite three ways. Where confine suggests flags, it runs the suite again with those.
func (w workspace) compare(s suite) (row string, same bool) {
	version := w.fetch(s)
	outside := w.run(s, bare)
	row = fmt.Sprintf("| %s | %s | %s | %d |", s.name, version, s.language, len(outside.passed))
	// A suite that does not start would agree with itself.
	same = len(outside.passed) > 0
	for _, backend := range backends {
		confined := w.run(s, backend)
		row += fmt.Sprintf(" %d, `%s`", len(confined.passed), confined.Status)
		if hints := confined.hints(); hints != "" {
			confined = w.run(s, backend, strings.Fields(hints)...)
			row += fmt.Sprintf("; with `%s` %d, `%s`", hints, len(confined.passed), confined.Status)
		}
		row += " |"
		lost, gained := without(outside.passed, confined.passed), without(confined.passed, outside.passed)
		list("passes only bare", lost)
		list("passes only confined", gained)
		same = same && len(lost)+len(gained) == 0
	}
	return row, same
}

func list(label string, names []string) {
	const most = 12
	for _, name := range names[:min(len(names), most)] {
		log.Printf("  %s: %s", label, name)
	}
	if len(names) > most {
		log.Printf("  and %d more", len(names)-most)
	}
}

// without removes one name from all for each in some, as tests can share a name.
func without(all, some []string) []string {
	counts := map[string]int{}
	for _, name := range some {
		counts[name]++
	}
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		counts[name]--
		return counts[name] >= 0
	})
}

// workspace is the folder that holds the sources, the builds and the logs.
type workspace string

func (w workspace) path(names ...string) string {
	return filepath.Join(string(w), filepath.Join(names...))
}

func output(cmd *exec.Cmd) string {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
