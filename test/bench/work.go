//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

func goRoot() string {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	check(err)
	return strings.TrimSpace(string(out))
}

// fresh measures a command that fills the folder out, which is emptied beforehand.
func (b bench) fresh(command func() *exec.Cmd) contender {
	return func() sample {
		out := filepath.Join(b.root, "out")
		check(os.RemoveAll(out))
		check(os.Mkdir(out, 0o755))
		syscall.Sync()
		return run(command())
	}
}

func (b bench) againstBare(name string, rounds int, flags []string, args ...string) {
	b.compare(name, "unconfined", rounds, b.fresh(func() *exec.Cmd { return b.bare(args...) }), func(backend string) contender {
		return b.fresh(func() *exec.Cmd {
			return b.confined(append([]string{"--backend", backend, "--timeout", "none"}, flags...), args...)
		})
	})
}

var exact = []string{"--observe", "exact"}

func searchTree(b bench) {
	args := []string{"sh", "-c", `grep -r no-line-holds-this "$0"; [ $? = 1 ]`, goRoot() + "/src/cmd"}
	run(b.bare(args...)) // It fills the page cache.
	b.againstBare("`grep -r` over Go's `src/cmd`", 15, nil, args...)
	b.againstBare("The same with `--observe exact`", 3, exact, args...)
}

func unpack(b bench) {
	run(b.bare("tar", "-cf", "source.tar", "--mode=u+w", "-C", goRoot()+"/src", "cmd"))
	b.againstBare("Unpacking it with `tar`", 5, nil, "tar", "-xf", "source.tar", "--no-same-owner", "-C", "out")
}

func importModules(b bench) {
	b.againstBare("Python importing six standard modules", 21, nil, "/usr/bin/python3", "-c", "import argparse, asyncio, decimal, json, logging, unittest")
}

func openRepeatedly() {
	for range 10000 {
		fd, err := syscall.Open("/etc/passwd", syscall.O_RDONLY, 0)
		check(err)
		check(syscall.Close(fd))
	}
}

func harmlessCall(b bench) { b.inRole("10,000 harmless opens, and nothing else", 5, "-open") }

func makeInParallel(b bench) {
	const rules = "all: $(addprefix out/,$(shell seq 8))\nout/%:\n\tgcc -O2 -o $@ part.c -lm\n"
	check(os.WriteFile(b.root+"/part.c", cSource(30), 0o644))
	check(os.WriteFile(b.root+"/Makefile", []byte(rules), 0o644))
	b.againstBare("`make -j` of eight small files", 5, nil, "make", fmt.Sprint("-j", runtime.NumCPU()))
}

func cSource(functions int) []byte {
	source := "#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
	for i := range functions {
		source += fmt.Sprintf("double f%d(double *a, int n) { double s = 0; for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) "+
			"s += a[i] > a[j] ? sqrt(a[i] * %d) : strlen(getenv(\"X\")); printf(\"%%f\", s); return s; }\n", i, i)
	}
	return []byte(source + "int main(void) { return 0; }\n")
}

func compileC(b bench) {
	check(os.WriteFile(b.root+"/work.c", cSource(120), 0o644))
	b.againstBare("`gcc -O2` of one file", 7, nil, "gcc", "-O2", "-o", "out/work", "work.c", "-lm")
}

func buildGo(b bench) {
	check(os.MkdirAll(b.root+"/hello", 0o755))
	check(os.WriteFile(b.root+"/hello/go.mod", []byte("module hello\n"), 0o644))
	check(os.WriteFile(b.root+"/hello/main.go", []byte("package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println() }\n"), 0o644))
	b.againstBare("A cold `go build`", 3, nil,
		"env", "HOME="+b.root, "GOCACHE="+b.root+"/out", "GOTOOLCHAIN=local", "CGO_ENABLED=0", goRoot()+"/bin/go", "build", "-C", "hello", "-o", "../out/hello")
}

func stream(b bench) {
	args := []string{"head", "-c", "1000000000", "/dev/zero"}
	drained := func(cmd *exec.Cmd) sample {
		cmd.Stdout = struct{ io.Writer }{io.Discard} // Wrapped, it is a pipe that this process reads.
		return run(cmd)
	}
	b.compare("1 GB through stdout in small writes", "unconfined", 3, func() sample { return drained(b.bare(args...)) }, func(backend string) contender {
		return func() sample { return drained(b.confined([]string{"--backend", backend}, args...)) }
	})
}
