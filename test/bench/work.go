//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func goRoot() string {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	check(err)
	return strings.TrimSpace(string(out))
}

// fresh times a command that makes the folder out, which is removed beforehand.
func (b bench) fresh(command func() *exec.Cmd) func() time.Duration {
	return func() time.Duration {
		out := filepath.Join(b.root, "out")
		check(os.RemoveAll(out))
		check(os.Mkdir(out, 0o755))
		syscall.Sync()
		return run(command())
	}
}

func (b bench) againstBare(name string, rounds int, bar float64, flags []string, args ...string) {
	flags = append(flags, "--timeout", "none")
	m := b.medians(rounds, b.fresh(func() *exec.Cmd { return b.confined(flags, args...) }), b.fresh(func() *exec.Cmd { return b.bare(args...) }))
	report(name, m[0], m[1], "unconfined", bar)
}

func compileC(b bench) {
	source := "#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
	for i := range 120 {
		source += fmt.Sprintf("double f%d(double *a, int n) { double s = 0; for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) "+
			"s += a[i] > a[j] ? sqrt(a[i] * %d) : strlen(getenv(\"X\")); printf(\"%%f\", s); return s; }\n", i, i)
	}
	check(os.WriteFile(b.root+"/work.c", []byte(source+"int main(void) { return 0; }\n"), 0o644))
	b.againstBare("gcc -O2", 15, 1.1, nil, "gcc", "-O2", "-o", "out/work", "work.c", "-lm")
}

func buildGo(b bench) {
	check(os.MkdirAll(b.root+"/hello", 0o755))
	check(os.WriteFile(b.root+"/hello/go.mod", []byte("module hello\n"), 0o644))
	check(os.WriteFile(b.root+"/hello/main.go", []byte("package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println() }\n"), 0o644))
	b.againstBare("cold go build", 5, 1.1, nil,
		"env", "HOME="+b.root, "GOCACHE="+b.root+"/out", "GOTOOLCHAIN=local", "CGO_ENABLED=0", goRoot()+"/bin/go", "build", "-C", "hello", "-o", "../out/hello")
}

func unpack(b bench) {
	run(b.bare("tar", "-cf", "source.tar", "--mode=u+w", "-C", goRoot(), "src"))
	args := []string{"tar", "-xf", "source.tar", "--no-same-owner", "-C", "out"}
	b.againstBare("tar, Go's source tree", 7, 3, nil, args...)
	b.againstBare("the same, --observe off", 7, 1.15, []string{"--observe", "off"}, args...)
}

func stream(b bench) {
	args := []string{"head", "-c", "1000000000", "/dev/zero"}
	var peak int64
	drained := func(cmd *exec.Cmd) time.Duration {
		cmd.Stdout = struct{ io.Writer }{io.Discard} // Wrapped, it is a pipe that this process reads.
		return run(cmd)
	}
	m := b.medians(7, func() time.Duration {
		cmd := b.confined(nil, args...)
		watch := time.AfterFunc(150*time.Millisecond, func() {
			_, rest, _ := strings.Cut(read(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)), "VmHWM:")
			peak = max(peak, int64(firstNumber(rest)))
		})
		defer watch.Stop()
		return drained(cmd)
	}, func() time.Duration { return drained(b.bare(args...)) })
	report(fmt.Sprintf("1 GB through stdout (in %d MB)", peak>>10), m[0], m[1], "unconfined", 1.2)
}
