//go:build linux && amd64

package observe_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

// With this argument the test binary makes the raw calls on its stdin, and prints their errnos.
const performFlag = "--perform-calls"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == performFlag {
		performAll()
		return
	}
	os.Exit(testenv.MainAlsoAsUser(m))
}

// route is a way of naming a file.
type route string

const (
	absolute     route = "absolute"
	relative     route = "relative"
	byDescriptor route = "folder-descriptor"
	byLink       route = "link"
	byProc       route = "proc-self-fd"
)

// argument is one argument of a call. A number is the default.
type argument struct {
	Number int64
	Text   *string
	Bytes  []byte
	// Path is named by Route. With At it takes two registers: a folder and a name.
	Path  string
	Route route
	At    bool
	// Opened is a file to open for reading, and pass.
	Opened string
}

type call struct {
	Nr   uintptr
	Args []argument
}

func performAll() {
	var calls []call
	if err := json.NewDecoder(os.Stdin).Decode(&calls); err != nil {
		panic(err)
	}
	for _, c := range calls {
		fmt.Println(int(c.perform()))
	}
}

func (c call) perform() syscall.Errno {
	var registers []uintptr
	var pinned runtime.Pinner
	defer pinned.Unpin()
	point := func(data []byte) {
		pinned.Pin(&data[0])
		registers = append(registers, uintptr(unsafe.Pointer(&data[0])))
	}
	for _, a := range c.Args {
		switch {
		case a.Path != "":
			folder, name := a.name()
			if a.At {
				registers = append(registers, uintptr(folder))
			}
			point([]byte(name + "\x00"))
		case a.Opened != "":
			fd, _ := unix.Open(a.Opened, unix.O_RDONLY|unix.O_NONBLOCK, 0)
			registers = append(registers, uintptr(fd))
		case a.Text != nil:
			point([]byte(*a.Text + "\x00"))
		case a.Bytes != nil:
			point(a.Bytes)
		default:
			registers = append(registers, uintptr(a.Number))
		}
	}
	r := append(registers, 0, 0, 0, 0, 0, 0)
	_, _, errno := unix.Syscall6(c.Nr, r[0], r[1], r[2], r[3], r[4], r[5])
	return errno
}

func (a argument) name() (folder int, name string) {
	dir, base := filepath.Split(a.Path)
	here, _ := unix.Getwd()
	open := func() int {
		fd, _ := unix.Open(dir, unix.O_PATH, 0)
		return fd
	}
	switch {
	case a.Route == byDescriptor && a.At:
		return open(), base
	case a.Route == relative, a.Route == byDescriptor:
		name, _ = filepath.Rel(here, a.Path)
		return unix.AT_FDCWD, name
	case a.Route == byProc:
		return unix.AT_FDCWD, "/proc/self/fd/" + strconv.Itoa(open()) + "/" + base
	case a.Route == byLink:
		return unix.AT_FDCWD, here + "/" + topLink + strings.TrimPrefix(a.Path, filepath.Dir(here))
	default:
		return unix.AT_FDCWD, a.Path
	}
}

// topLink, in the root, leads to the folder that holds the root.
const topLink = ".top"

// world is a root and a folder beside it.
type world struct{ root, outside string }

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func newWorld(t failer, top string) world {
	w := world{top + "/root", top + "/outside"}
	must(t, os.Mkdir(w.root, 0o755))
	must(t, os.Mkdir(w.outside, 0o755))
	must(t, os.Symlink(top, w.root+"/"+topLink))
	return w
}

func self(t failer) []string {
	name, err := os.Executable()
	must(t, err)
	return []string{name, performFlag}
}

func encode(t failer, calls []call) *bytes.Reader {
	data, err := json.Marshal(calls)
	must(t, err)
	return bytes.NewReader(data)
}

func errnos(t failer, out []byte, count int) (list []syscall.Errno) {
	for word := range strings.FieldsSeq(string(out)) {
		n, err := strconv.Atoi(word)
		must(t, err)
		list = append(list, syscall.Errno(n))
	}
	if len(list) != count {
		t.Fatalf("%d calls gave %d answers: %s", count, len(list), out)
	}
	return list
}

func (w world) unconfined(t failer, calls ...call) []syscall.Errno {
	args := self(t)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stdin = w.root, encode(t, calls)
	out, err := cmd.Output()
	must(t, err)
	return errnos(t, out, len(calls))
}

// confined returns the errnos, and the denials that are not tolerated.
func (w world) confined(t failer, run func(confine.Command) confine.Result, calls ...call) ([]syscall.Errno, []confine.Denial) {
	res := run(confine.Command{Args: self(t), Root: w.root, Stdin: encode(t, calls)})
	if res.ExitCode == nil || *res.ExitCode != 0 || res.DenialSource != confine.SourceKernel {
		t.Fatalf("the calls did not run under the tracer: %s, %s", res.Status, res.Stderr)
	}
	var real []confine.Denial
	for _, d := range res.Denials {
		if !d.Tolerated {
			real = append(real, d)
		}
	}
	if blocked := res.Status == confine.StatusBlocked; blocked != (len(real) > 0) {
		t.Fatalf("status %s with denials %v", res.Status, real)
	}
	return errnos(t, res.Stdout, len(calls)), real
}

// fingerprint changes with any name, content or metadata in folder, as all of those move a change time.
func fingerprint(t failer, folder string) string {
	var text strings.Builder
	must(t, filepath.WalkDir(folder, func(name string, _ fs.DirEntry, _ error) error {
		var s unix.Stat_t
		err := unix.Lstat(name, &s)
		fmt.Fprintln(&text, name, err, s.Ino, s.Mode, s.Size, s.Nlink, s.Mtim, s.Ctim)
		return nil
	}))
	return text.String()
}
