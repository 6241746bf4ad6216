//go:build linux && guest

package guest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

// mount9p mounts the emulator's shared folder with no cache, and returns a new folder in it.
func mount9p(t *testing.T) string {
	if !strings.Contains(read(t, "/proc/filesystems"), "\t9p") {
		testenv.Skip(t, "this kernel has no 9p")
	}
	at, err := os.MkdirTemp("/", "9p")
	must(t, err)
	must(t, unix.Mount("share", at, "9p", 0, "trans=virtio,version=9p2000.L,cache=none"))
	t.Cleanup(func() { must(t, unix.Unmount(at, unix.MNT_DETACH)) })
	must(t, os.Chmod(at, 0o755))
	dir, err := os.MkdirTemp(at, "")
	must(t, err)
	must(t, os.Chmod(dir, 0o755))
	return dir
}

func TestGrantsWorkOn9p(t *testing.T) {
	for _, uid := range []int{0, testenv.User} {
		for _, backend := range backends {
			t.Run(fmt.Sprint(backend, "-", uid), func(t *testing.T) {
				dir := mount9p(t)
				for _, name := range []string{"root", "out", "in", "other"} {
					must(t, os.Mkdir(dir+"/"+name, 0o755))
					write(t, dir+"/"+name+"/old", name+"\n")
					must(t, os.Chown(dir+"/"+name, uid, uid))
				}
				write(t, dir+"/log", "")
				must(t, os.Chown(dir+"/log", uid, uid))
				run := func(script string, flags ...string) confine.Result {
					flags = append(flags, "--backend", string(backend), "--root", dir+"/root", "--write", dir+"/out", "--write", dir+"/log")
					return caller{uid: uid}.run(t, append(flags, "--", "sh", "-c", "cd /; "+script, dir)...)
				}

				res := run(`for f in root/new out/new log other/new; do echo written >$0/$f; done; chmod 600 $0/out/new; cat $0/in/old $0/other/old`,
					"--read-scope", "system", "--read", dir+"/in")
				for name, want := range map[string]string{"root/new": "written\n", "out/new": "written\n", "log": "written\n", "other/new": ""} {
					got, _ := os.ReadFile(dir + "/" + name) // A missing file is an empty one.
					if string(got) != want {
						t.Errorf("%s holds %q: %s, %v", name, got, res.Stderr, res.Reason)
					}
				}
				info, err := os.Stat(dir + "/out/new")
				if err != nil || info.Mode() != 0o600 || string(res.Stdout) != "in\n" {
					t.Errorf("read %q, and out/new is %v (%v): %s", res.Stdout, info, err, res.Stderr)
				}

				res = run(`cat $0/in/old $0/other/old; ls -l /proc/$$/fd`, "--hide", dir+"/other")
				if out := string(res.Stdout); !strings.HasPrefix(out, "in\ntotal") || strings.Contains(out, dir) {
					t.Errorf("beside a hidden folder: %q, %s, %v", out, res.Stderr, res.Reason)
				}
			})
		}
	}
}

func TestOnlyGrantsOn9pTakeDescriptors(t *testing.T) {
	for dir, refused := range map[string]bool{mount9p(t): true, testenv.TempDir(t): false} {
		args := []string{"-c", `ulimit -n 100; exec "$@"`, "sh", testenv.Binary(t), "run", "--backend", "landlock"}
		for i := range 120 {
			file := fmt.Sprint(dir, "/", i)
			write(t, file, "")
			args = append(args, "--write", file)
		}
		cmd := exec.Command("sh", append(args, "--", "sh", "-c", `echo written >$0/119`, dir)...)
		cmd.Dir = testenv.TempDir(t)
		out, err := cmd.CombinedOutput()
		if strings.Contains(string(out), "ulimit -Hn") != refused || (read(t, dir+"/119") == "") != refused {
			t.Errorf("%s: %v: %s", dir, err, out)
		}
	}
}
