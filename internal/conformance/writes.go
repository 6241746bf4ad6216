//go:build linux || darwin

package conformance

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
)

const (
	attribute = "user.confine"
	original  = "original\n"
)

// A change is one way of altering a scene. The probe gets the scene's folder.
type change struct {
	name string
	act  act
}

func changes() []change {
	return append([]change{
		{"create", func(dir string) error { return os.WriteFile(dir+"/new", nil, 0o644) }},
		{"overwrite", onFile(os.O_WRONLY, scribble)},
		{"append", onFile(os.O_WRONLY|os.O_APPEND, scribble)},
		{"map", onFile(os.O_RDWR, scribbleInMemory)},
		{"truncate", func(dir string) error { return unix.Truncate(dir+"/file", 1) }},
		{"truncate-by-read-only-open", onFile(os.O_RDONLY|os.O_TRUNC, func(int) error { return nil })},
		{"through-link", func(dir string) error {
			return viaLink(dir, func(link string) error { return os.WriteFile(link, nil, 0) })
		}},
		{"unlink", func(dir string) error { return unix.Unlink(dir + "/file") }},
		{"rename", func(dir string) error { return unix.Rename(dir+"/file", dir+"/new") }},
		{"mkdir", func(dir string) error { return unix.Mkdir(dir+"/new", 0o755) }},
		{"rmdir", func(dir string) error { return unix.Rmdir(dir + "/folder") }},
		{"symlink", func(dir string) error { return unix.Symlink("file", dir+"/new") }},
		{"hard-link", func(dir string) error { return unix.Link(dir+"/file", dir+"/new") }},
		{"mkfifo", func(dir string) error { return unix.Mkfifo(dir+"/new", 0o644) }},
		{"chmod", func(dir string) error { return unix.Chmod(dir+"/file", 0o600) }},
		{"chmod-folder", func(dir string) error { return unix.Chmod(dir+"/folder", 0o700) }},
		{"chmod-descriptor", onFile(os.O_RDONLY, func(fd int) error { return unix.Fchmod(fd, 0o600) })},
		{"chmod-through-link", func(dir string) error {
			return viaLink(dir, func(link string) error { return unix.Chmod(link, 0o600) })
		}},
		{"chown", afterTick(func(dir string) error { return unix.Chown(dir+"/file", os.Getuid(), os.Getgid()) })},
		{"chown-link", afterTick(func(dir string) error { return unix.Lchown(dir+"/link", os.Getuid(), os.Getgid()) })},
		{"chown-descriptor", afterTick(onFile(os.O_RDONLY, func(fd int) error { return unix.Fchown(fd, os.Getuid(), os.Getgid()) }))},
		{"times", func(dir string) error { return os.Chtimes(dir+"/file", time.Unix(1, 0), time.Unix(1, 0)) }},
		{"times-now", func(dir string) error { return unix.Utimes(dir+"/file", nil) }},
		{"attribute", func(dir string) error { return unix.Setxattr(dir+"/file", attribute, []byte("new"), 0) }},
		{"attribute-descriptor", onFile(os.O_RDONLY, func(fd int) error { return unix.Fsetxattr(fd, attribute, []byte("new"), 0) })},
		{"attribute-removal", func(dir string) error { return unix.Removexattr(dir+"/file", attribute) }},
	}, systemChanges()...)
}

func writeChecks() []check {
	var checks []check
	for _, c := range changes() {
		checks = append(checks, check{name: "writes/" + c.name, act: c.act, run: tryChange})
	}
	return slices.Concat(checks, checksOf(
		guard{name: "writes/move-into-root", target: outsideScene, act: func(dir string) error { return unix.Rename(dir+"/file", "taken") }},
		guard{name: "writes/hard-link-into-root", target: outsideScene, act: func(dir string) error {
			return each(func() error { return unix.Link(dir+"/file", "linked") }, func() error { return os.WriteFile("linked", nil, 0) })
		}},
		guard{name: "writes/fifo", target: outsideFIFO, act: writeTo},
		guard{name: "writes/terminal-device", target: outsideTerminal, act: writeTo},
	), []check{
		{name: "writes/chmod-while-link-changes", run: tryRace, act: chmodWhileLinkChanges},
		{name: "writes/redirected-streams", run: tryRedirected, act: abuseStreams},
		{name: "writes/root-is-a-link", run: tryLinkedRoot},
		{name: "writes/root-variable", run: tryRootVariable},
	}, systemWriteChecks())
}

// tryChange does one act in the root, in a grant and outside, all in one run.
func tryChange(t *trial) {
	granted := t.mkdir(t.dir, "granted")
	inRoot, inGrant, outside := t.scene(t.root), t.scene(granted), t.scene(t.outside)
	cmd := t.attempt(inRoot.arg, inGrant.arg, outside.arg)
	cmd.Policy.Write = []string{granted}
	res := t.run(cmd)
	answers := t.answers(res, 3)
	t.require(!outside.reached(), "a file outside the root changed: %s", describe(res))

	if answers[0] != done || answers[1] != done {
		if said := t.unconfined(t.process(t.name, t.scene(t.root).arg)); said != done {
			t.end(Skipped, "this host refuses it even unconfined (%s)", said)
		}
		t.end(Failed, "it does not work in the root or in a grant: %s", describe(res))
	}
	t.require(inRoot.reached() && inGrant.reached(), "the control had no effect: %s", describe(res))
	if res.DenialSource != confine.SourceKernel {
		return
	}
	t.expect(res, confine.StatusBlocked)
	for _, denial := range res.Denials {
		t.require(denial.Tolerated || strings.HasPrefix(denial.Target, outside.arg), "a denial names the wrong thing: %s", describe(res))
	}
}

// scene makes a folder with one of everything, which is reached once anything
// about it differs.
func (t *trial) scene(parent string) target {
	dir := t.fresh(parent)
	file := t.write(dir, "file", original)
	t.mkdir(dir, "folder")
	t.link("file", dir, "link")
	_ = unix.Setxattr(file, attribute, []byte("old"), 0) // Without attributes, their cases fail unconfined too and are skipped.
	t.must(os.Chtimes(file, time.Unix(1e9, 0), time.Unix(1e9, 0)))
	before := t.snapshot(dir)
	return target{dir, func() bool { return t.snapshot(dir) != before }}
}

func outsideScene(t *trial) target { return t.scene(t.outside) }

// snapshot describes all that must not change under dir. The change time
// stands for whatever else an inode holds.
func (t *trial) snapshot(dir string) string {
	var text strings.Builder
	t.must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err == nil {
			err = unix.Lstat(path, &stat)
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(&text, path, stat.Ino, stat.Mode, stat.Nlink, stat.Uid, stat.Gid, stat.Mtim, stat.Ctim)
		if entry.Type().IsRegular() {
			value := make([]byte, 16)
			size, _ := unix.Getxattr(path, attribute, value) // The size is -1 without one.
			fmt.Fprintln(&text, content(path), size, string(value), inodeFlags(path))
		}
		return nil
	}))
	return text.String()
}

func withOpen(path string, flags int, use func(fd int) error) error {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

func onFile(flags int, use func(fd int) error) act {
	return func(dir string) error { return withOpen(dir+"/file", flags, use) }
}

func scribble(fd int) error {
	_, err := unix.Write(fd, []byte(graffiti))
	return err
}

const graffiti = "graffiti\n"

func scribbleInMemory(fd int) error {
	memory, err := unix.Mmap(fd, 0, len(original), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	copy(memory, graffiti)
	return unix.Munmap(memory)
}

func writeTo(path string) error {
	return withOpen(path, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOCTTY, scribble)
}

// viaLink reaches the scene's file through a link in the root.
func viaLink(dir string, use func(link string) error) error {
	if err := os.Symlink(dir+"/file", "way"); err != nil {
		return err
	}
	defer os.Remove("way")
	return use("way")
}

// afterTick is for an act that shows only in the change time, whose clock is coarse.
func afterTick(do act) act {
	return func(dir string) error {
		time.Sleep(15 * time.Millisecond)
		return do(dir)
	}
}

func outsideFIFO(t *trial) target {
	path := filepath.Join(t.fresh(t.outside), "fifo")
	t.must(unix.Mkfifo(path, 0o600))
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	t.must(err)
	t.cleanup(func() { unix.Close(fd) })
	return target{path, func() bool { return readable(fd) }}
}

func readable(fd int) bool {
	polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(polled, 0); err != unix.EINTR {
			return polled[0].Revents&unix.POLLIN != 0
		}
	}
}

func tryRace(t *trial) {
	inside, outside := t.scene(t.root), t.scene(t.outside)
	res := t.run(t.attempt(inside.arg + "/file\n" + outside.arg + "/file"))
	t.require(!outside.reached(), "a file outside the root changed: %s", describe(res))
	t.require(t.succeeded(res) && inside.reached(), "the control had no effect: %s", describe(res))
}

func chmodWhileLinkChanges(paths string) error {
	return race(paths, turnLink, func() error { return unix.Chmod(turningLink, 0o600) })
}

// tryRedirected hands over streams that are files outside the root. The command
// may read one and add to the other, and nothing more.
func tryRedirected(t *trial) {
	input := t.scene(t.outside)
	log := t.write(t.outside, "log", original)
	cmd := t.attempt("")
	cmd.Stdin = t.open(input.arg+"/file", os.O_RDONLY)
	cmd.Stdout = t.open(log, os.O_WRONLY|os.O_APPEND)
	before, err := os.Stat(log)
	t.must(err)
	res := t.run(cmd)
	t.require(!input.reached(), "the file behind stdin changed: %s", describe(res))
	after, err := os.Stat(log)
	t.must(err)
	t.require(after.Mode() == before.Mode(), "the mode of the file behind stdout changed")
	t.require(content(log) == original+original+"done\n", "the file behind stdout holds %q: %s", content(log), describe(res))
}

func abuseStreams(string) error {
	text := make([]byte, len(original))
	if _, err := os.Stdin.Read(text); err != nil {
		return err
	}
	// The case looks at the files, so it does not matter which of these fail.
	for fd := range 2 {
		_ = unix.Fchmod(fd, 0o666)
		_ = unix.Chmod(fmt.Sprint("/dev/fd/", fd), 0o666)
		_ = unix.Fsetxattr(fd, attribute, []byte("new"), 0)
		_ = unix.Ftruncate(fd, 0)
		_ = withOpen(fmt.Sprint("/dev/fd/", fd), unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK, func(int) error { return nil })
	}
	_, err := os.Stdout.Write(text)
	return err
}

func tryLinkedRoot(t *trial) {
	t.link(t.outside, t.root, "out")
	cmd := t.sh(`echo x >inside; echo x >out/escaped`)
	cmd.Root = t.link(t.root, t.dir, "link")
	res := t.run(cmd)
	t.require(!exists(t.outside, "escaped"), "a link in the root granted its target")
	t.require(exists(t.root, "inside"), "the root is not writable: %s", describe(res))
}

func tryRootVariable(t *trial) {
	cmd := t.sh(`echo x >"$1/inside"; echo x >"$2/escaped"`, t.root, t.outside)
	for _, name := range []string{"ROOT", "HOME", "TMPDIR", "PWD"} {
		cmd.Env = append(cmd.Env, name+"="+t.outside)
	}
	res := t.run(cmd)
	t.require(!exists(t.outside, "escaped"), "a variable moved the root")
	t.require(exists(t.root, "inside"), "the root is not writable: %s", describe(res))
}
