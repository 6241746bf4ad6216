//go:build linux

package test

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/report/hint"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// A hinted is a command that fails until a hint is followed, and then prints "done".
// $OUT is a folder outside the root, and $PORT a port that the host listens on.
type hinted struct {
	// flag is the first that the run must offer.
	name, flag, given, script string
	// only is set if the other backend offers no such hint.
	only confine.Backend
}

const (
	dialTCP  = `python3 -c 'import socket, sys; socket.create_connection((sys.argv[1], sys.argv[2]))' `
	dialUnix = `python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' `
)

var denialHints = []hinted{
	{name: "new file", flag: "--write", script: `touch "$OUT/new"`},
	{name: "old file", flag: "--write", script: `echo >>"$OUT/file"`},
	{name: "odd name", flag: "--write", script: `touch "$OUT/it's a \$folder/new"`},
	{name: "new folders", flag: "--write", script: `mkdir -p "$OUT/a/b/c"`},
	{name: "removal", flag: "--write", script: `rm "$OUT/file"`},
	{name: "rename", flag: "--write", script: `mv "$OUT/file" "$OUT/folder/file"`},
	{name: "edit in place", flag: "--write", script: `sed -i s/a/b/ "$OUT/file"`},
	{name: "mode", flag: "--write", script: `chmod 600 "$OUT/file"`},
	{name: "through a link", flag: "--write", script: `ln -sf "$OUT/file" link; echo >>link`},
	{name: "new socket", flag: "--write", script: `python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' "$OUT/new"`},
	{name: "tmp", flag: "--private-tmp", script: `rm "$(mktemp -p /tmp)"`, only: confine.BackendNamespace},
	{name: "tmp of the host", flag: "--write", script: `rm "$(mktemp -p /tmp)"`, only: confine.BackendLandlock},
	{name: "file out of scope", flag: "--read", given: "--read-scope system", script: `cat "$OUT/file"`},
	{name: "folder out of scope", flag: "--read", given: "--read-scope system", script: `ls "$OUT/folder"`},
	{name: "program out of scope", flag: "--read", given: "--read-scope system", script: `"$OUT/program"`},
	{name: "socket", flag: "--allow-socket", script: dialUnix + `"$OUT/socket"`},
	{name: "port", flag: "--allow-port", script: dialTCP + `localhost $PORT`},
	{name: "address", flag: "--allow-host", script: dialTCP + `127.0.0.2 $PORT2`},
	{name: "debugger", flag: "--observe", script: `strace -o /dev/null true`, only: confine.BackendNamespace},
	{name: "start-up file", flag: "--tolerate", script: `! touch "$OUT/home/.bashrc"`},
	{name: "unprintable name", flag: "--tolerate", script: `! touch "$OUT/$(printf 'a\033b')/new"`},

	{name: "cpu", flag: "--max-cpu", given: "--max-cpu 0.2", script: `python3 -c 'import time
while time.process_time() < 0.6: pass'`},
	{name: "memory", flag: "--max-memory", given: "--max-memory 48M", script: `python3 -c 'import time; a = b"x" * (60 << 20); time.sleep(0.1)'`},
	{name: "private files", flag: "--max-memory", given: "--private-tmp --max-memory 16M", script: `head -c 20M /dev/zero >/tmp/big`, only: confine.BackendNamespace},
	{name: "processes", flag: "--max-procs", given: "--max-procs 4", script: `sleep 0.3 | cat | cat | cat | cat`},
	{name: "file size", flag: "--max-file-size", given: "--max-file-size 1M", script: `head -c 1500K /dev/zero >big`},
	{name: "address space", flag: "--max-address-space", given: "--max-address-space 256M", script: `python3 -c 'import mmap; mmap.mmap(-1, 300 << 20)'`},
	{name: "output", flag: "--max-total-output", given: "--max-total-output 1K", script: `seq 400`},
	{name: "open files", flag: "--max-open-files", given: "--max-open-files 32", script: `python3 -c 'files = [open("/dev/null") for _ in range(40)]'`},
}

// withOutside gives the project the $OUT, $PORT and $PORT2 of a hinted.
func (p project) withOutside() (_ project, out string) {
	out = testenv.TempDir(p.T)
	for _, name := range []string{"file", "folder/other", "home/.bashrc", "it's a $folder/other", "a\033b/other"} {
		p.write(out+"/"+name, "a\n")
	}
	p.must(os.WriteFile(out+"/program", []byte("#!/bin/sh\n"), 0o755))
	socket, err := net.Listen("unix", out+"/socket")
	p.must(err)
	p.Cleanup(func() { socket.Close() })
	p.env = append(slices.Clip(p.env), "OUT="+out, "PORT="+portOf(p.hostListener("127.0.0.1:0")), "PORT2="+portOf(p.hostListener("127.0.0.2:0")))
	return p, out
}

// paste runs a script with flags as a shell reads them, since that is where a hint goes.
func (p project) paste(flags, script string) (res confine.Result) {
	p.Helper()
	line := `exec "$0" run --json --backend "$1" --env OUT --env PORT --env PORT2 ` + flags + ` -- sh -ec "$2; echo done"`
	decode(p.T, p.command("sh", "-c", line, p.binary, string(p.backend), script), &res)
	return res
}

func worked(res confine.Result) bool {
	return res.Status == confine.StatusOK && strings.HasSuffix(string(res.Stdout), "done\n")
}

func TestFollowingADenialsHintWorks(t *testing.T) {
	// One hint can lead to the next, and a limit is only doubled.
	const rounds = 3
	testenv.Tool(t, "python3")
	testenv.Tool(t, "strace")
	everywhere(t, func(p project) {
		for _, c := range denialHints {
			if c.only != "" && c.only != p.backend {
				continue
			}
			p.Run(c.name, func(t *testing.T) {
				p, _ := project{t, p.binary, testenv.TempDir(t), p.backend, p.env}.withOutside()
				if c.name == "tmp of the host" { // It is not offered if it holds a home, or a folder on PATH.
					p.env = append(p.env, "HOME=/nonexistent", "PATH=/usr/bin:/bin")
				}
				flags := c.given
				res := p.paste(flags, c.script)
				if !slices.ContainsFunc(res.Denials, func(d confine.Denial) bool { return !d.Tolerated && strings.HasPrefix(d.Hint, c.flag) }) {
					t.Fatalf("%s is not offered: %s", c.flag, show(res))
				}
				for round := 0; round < rounds && !worked(res); round++ {
					for _, d := range res.Denials {
						if !d.Tolerated {
							flags += " " + d.Hint
						}
					}
					res = p.paste(flags, c.script)
				}
				if !worked(res) {
					t.Errorf("with %s: %s", flags, show(res))
				}
			})
		}
	})
}

// A remedy is a refusal to start, and what its hint tells a reader to do.
type remedy struct {
	given, says string
	// before and then are run outside. instead replaces given, unless it is empty.
	before, then, instead string
	only                  confine.Backend
}

var remedies = []remedy{
	{given: `--root "$OUT/new"`, says: "create it first", then: `mkdir "$OUT/new"`},
	{given: `--root /`, says: "choose a project folder", instead: `--root "$OUT/folder"`},
	{given: `--write "$OUT/new"`, says: "grant the folder that will hold it", instead: `--write "$OUT"`},
	{given: `--protect new`, says: "create it first", then: `touch new`, only: confine.BackendNamespace},
	{given: `--allow-socket "$OUT/later"`, says: "start its server first", then: `mv "$OUT/socket" "$OUT/later"`},
	{given: `--private-tmp --write /tmp`, says: "choose one of the two", instead: `--write /tmp`},
	{given: `--read-scope none`, says: "host, system", instead: `--read-scope system`},
	{given: `--observe none`, says: "writes", instead: `--observe writes`},
	{given: `--write link`, says: "give its target", before: `ln -s "$OUT/folder" link`, instead: `--write "$OUT/folder"`},
	{given: `--root "$HOME/.ssh/project"`, says: "reopen it with --read ", before: `mkdir -p "$HOME/.ssh/project"`,
		instead: `--root "$HOME/.ssh/project" --read "$HOME/.ssh/project"`},
	{given: `--private-tmp`, says: "namespace", instead: `--private-tmp --backend namespace`, only: confine.BackendLandlock},
	{given: `--hide secret`, says: "namespace", before: `touch secret`, instead: `--hide secret --backend namespace`, only: confine.BackendLandlock},
	{given: `--observe off`, says: "namespace", instead: `--observe off --backend namespace`, only: confine.BackendLandlock},
}

func TestFollowingARefusalsHintWorks(t *testing.T) {
	everywhere(t, func(p project) {
		for _, c := range remedies {
			if c.only != "" && c.only != p.backend {
				continue
			}
			p.Run(c.given, func(t *testing.T) {
				if c.says == "namespace" {
					needs.Backend(t, confine.BackendNamespace)
				}
				p, _ := project{t, p.binary, testenv.TempDir(t), p.backend, append(slices.Clip(p.env), "HOME="+testenv.TempDir(t))}.withOutside()
				p.plain("sh", "-c", c.before)
				if res := p.paste(c.given, "true"); res.Started || res.Reason == nil || !strings.Contains(res.Reason.Message+res.Reason.Hint, c.says) {
					t.Fatalf("want a refusal that says %q: %s", c.says, show(res))
				}
				p.plain("sh", "-c", c.then)
				if res := p.paste(cmp.Or(c.instead, c.given), "true"); !worked(res) {
					t.Errorf("after the remedy: %s", show(res))
				}
			})
		}
	})
}

func TestFollowingAHintAboutTheProgramWorks(t *testing.T) {
	everywhere(t, func(p project) {
		tools := testenv.TempDir(t)
		p.env = append(slices.Clip(p.env), "PATH="+tools+":"+os.Getenv("PATH"))
		p.must(os.WriteFile(tools+"/tool", []byte("echo done\n"), 0o755))
		wantHint := func(says string, args ...string) {
			if res := p.run(args...); res.Reason == nil || !strings.Contains(res.Reason.Hint, says) {
				p.Errorf("want a hint that says %q: %s", says, show(res))
			}
		}
		wantHint("--env PATH", "--root", p.dir, "--", "tool")
		wantHint("#! line", "--root", p.dir, "--env", "PATH", "--", "tool")
		p.write(tools+"/tool", "#!/bin/sh\necho done\n")
		if res := p.run("--root", p.dir, "--env", "PATH", "--", "tool"); !worked(res) {
			p.Errorf("after both: %s", show(res))
		}
	})
}

// The device is one that no run has unasked, and that is harmless to open.
func TestFollowingAHintAboutADeviceWorks(t *testing.T) {
	everywhere(t, func(p project) {
		device := testenv.TempDir(p.T) + "/null"
		if err := unix.Mknod(device, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))); err != nil || os.WriteFile(device, nil, 0) != nil {
			testenv.Skip(p.T, "this user cannot make a device there")
		}
		script := "echo >" + device
		hints := []string{p.paste("--write "+device, script).Reason.Hint, p.paste("--read "+device, script).Reason.Hint}
		for _, d := range p.paste("", script).Denials {
			if d.Hint != "" {
				hints = append(hints, d.Hint)
			}
		}
		for _, text := range hints {
			if strings.Contains(text, "--backend namespace") {
				needs.Backend(p.T, confine.BackendNamespace)
			}
			if res := p.paste(strings.TrimPrefix(text, "use "), script); !worked(res) {
				p.Errorf("with %s: %s", text, show(res))
			}
		}
	})
}

// Where there is no listener, landlock has no loopback to give.
func TestFollowingTheHintForAServerWorks(t *testing.T) {
	testenv.Tool(t, "python3")
	needs.Backend(t, confine.BackendLandlock)
	p := project{t, testenv.Binary(t), testenv.TempDir(t), confine.BackendLandlock, os.Environ()}
	bind := func(host string, flags ...string) (string, error) {
		args := slices.Concat([]string{"run", "--backend", "landlock"}, flags, python(`socket().bind((sys.argv[1], 0))`, host))
		out, err := p.on(listenerTaken, args...).CombinedOutput()
		return string(out), err
	}
	for host, line := range map[string]string{
		"0.0.0.0":   "blocked: listen on 0.0.0.0 (allow it with --allow-network)",
		"127.0.0.1": "blocked: listen on 127.0.0.1 (no grant is offered: " + string(hint.NoLoopback),
	} {
		if out, _ := bind(host); !strings.Contains(out, line) {
			t.Errorf("want %q in:\n%s", line, out)
		}
		if out, err := bind(host, "--allow-network"); err != nil {
			t.Errorf("with the network: %v\n%s", err, out)
		}
	}
}
