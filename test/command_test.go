//go:build linux

package test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// The command hosts the sandbox in its own process, where the library uses a
// launcher, so what concerns the caller is tried here a second time.

func TestKillingTheCommandLeavesNothing(t *testing.T) {
	everywhere(t, func(p project) {
		for _, tool := range []string{"git", "flock", "setsid"} {
			testenv.Tool(p, tool)
		}
		p = p.withOwnHome()
		p.env = append(p.env, "TMPDIR="+testenv.TempDir(p))
		p.plain("git", "init", "-q")
		lock, err := os.Open(p.write(testenv.TempDir(p)+"/lock", ""))
		p.must(err)
		defer lock.Close()
		lives := func() bool { return unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil }

		cmd := p.confined("--", "sh", "-c", `setsid flock "$0" sh -c 'echo up; sleep 30' & sleep 30`, lock.Name())
		out, err := cmd.StdoutPipe()
		p.must(err)
		p.must(cmd.Start())
		if line, err := bufio.NewReader(out).ReadString('\n'); line != "up\n" || !lives() {
			p.Fatalf("the daemon did not start: %q, %v", line, err)
		}
		during := p.plain("git", "status", "--porcelain", "--ignored")
		p.must(cmd.Process.Kill())
		_ = cmd.Wait() // It was killed.
		for start := time.Now(); lives(); time.Sleep(5 * time.Millisecond) {
			if time.Since(start) > 10*time.Second {
				p.Fatal("a process outlived the killed command")
			}
		}
		if after := p.plain("git", "status", "--porcelain", "--ignored"); during+after != "" {
			p.Errorf("the root held %q during the run and %q after it", during, after)
		}
	})
}

func TestTheCommandKeepsItsOwnToItself(t *testing.T) {
	everywhere(t, func(p project) {
		outside := p.write(testenv.TempDir(p)+"/file", "")
		file, err := os.OpenFile(outside, os.O_WRONLY, 0)
		p.must(err)
		defer file.Close()
		p.env = append(p.env, "TOKEN=made-up-token")
		// The shell becomes confine, so $$ names the caller.
		cmd := p.command("sh", "-c", `exec "$@" $$`, "sh", p.binary, "run", "--backend", string(p.backend), "--env", "GIVEN=made-up-gift", "--", "sh", "-c",
			`(echo x >&3); for pid in $$ $PPID $0; do grep -ao 'made-up-[a-z]*' /proc/$pid/environ; done`)
		cmd.ExtraFiles = []*os.File{file}
		out, _ := cmd.Output() // The refusals make it fail.
		if !bytes.Contains(out, []byte("made-up-gift")) || bytes.Contains(out, []byte("made-up-token")) {
			p.Errorf("the command read %q from /proc", out)
		}
		if written := p.plain("cat", outside); written != "" {
			p.Error("the command wrote through the caller's descriptor")
		}
	})
}

func TestRedirectedStreamsGiveNoHoldOnTheirFiles(t *testing.T) {
	everywhere(t, func(p project) {
		outside := testenv.TempDir(p)
		input, log := p.write(outside+"/input", "input\n"), p.write(outside+"/log", "earlier\n")
		p.plain("sh", "-c", `in=$1 out=$2; shift 2; "$@" <"$in" >>"$out" || :`, "sh", input, log,
			p.binary, "run", "--backend", string(p.backend), "--", "sh", "-c",
			`cat >/dev/stdout; chmod 600 /dev/stdin /dev/stdout; truncate -s 0 /dev/stdin /dev/stdout`)
		if got := p.plain("sh", "-c", `stat -c %a "$@"; cat "$@"`, "sh", input, log); got != "644\n644\ninput\nearlier\ninput\n" {
			p.Errorf("the files are now %q", got)
		}
	})
}

func TestA32BitProgramGetsNoWayRound(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		testenv.Skip(t, "the 32-bit program is built for x86")
	}
	t.Parallel()
	builder := project{T: t, dir: testenv.TempDir(t), binary: testenv.Binary(t), env: append(os.Environ(), "GOARCH=386", "CGO_ENABLED=0")}
	builder.copyIn("compat")
	builder.plain("go", "build", "-o", "compat", "main.go")
	changes := func(p project, run func(file string)) bool {
		file := p.write(testenv.TempDir(p)+"/file", "")
		run(file)
		return p.plain("stat", "-c", "%a", file) != "644\n"
	}
	if !changes(builder, func(file string) { _ = builder.command("./compat", file).Run() }) { // Judged by its effect.
		testenv.Skip(t, "this kernel runs no 32-bit programs")
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		p := builder
		p.T, p.backend = t, backend
		var res confine.Result
		if changes(p, func(file string) { res = p.run("--", "./compat", file) }) || res.Status == confine.StatusOK {
			t.Errorf("it got through: %s", show(res))
		}
		if len(res.Denials) != 1 || res.Denials[0].Target != "(32-bit)" || res.Denials[0].Why == "" {
			t.Errorf("the cause is not named: %s", show(res))
		}
	})
}

func TestALargeRootStartsAsFastAsAnEmptyOne(t *testing.T) {
	testenv.Long(t, "it makes 300,000 files")
	needs.AnyBackend(t)
	p := project{T: t, binary: testenv.Binary(t), dir: testenv.TempDir(t)}
	for folder := range 300 {
		first := p.write(filepath.Join(p.dir, fmt.Sprint(folder), "file"), "")
		for name := range 999 {
			p.must(os.Link(first, fmt.Sprint(first, name)))
		}
	}
	empty := testenv.TempDir(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		p.T, p.backend = t, backend
		times := map[string][]time.Duration{}
		for range 15 {
			for _, root := range []string{empty, p.dir} {
				start := time.Now()
				p.ok("--root", root, "--", "true")
				times[root] = append(times[root], time.Since(start))
			}
		}
		small, large := slices.Min(times[empty]), slices.Min(times[p.dir])
		t.Logf("best of 15: %v empty, %v with 300,000 files", small, large)
		if large > 2*small+20*time.Millisecond {
			t.Error("the size of the root slows the start")
		}
	})
}
