//go:build linux && (amd64 || arm64)

package launcher

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/wire"
)

// launcherIdle is how long a launcher is kept after the start of its last run.
const launcherIdle = time.Minute

// launchers is the caller's hold on its launcher.
var launchers client

type client struct {
	mu      sync.Mutex
	current *Launcher
}

// Launcher is a helper process, which serves many runs.
type Launcher struct {
	pulse   pulse
	process *os.Process
	conn    *wire.Conn
	// inheritedState is what the launcher took over from the caller.
	inheritedState []byte
	idle           *time.Timer

	// killing is held from the start of Kill until every run is dead.
	killing sync.Mutex
	killed  bool
}

// hand passes a run's socket to the launcher. It starts a new one if there is
// none, or if the caller is no longer what it was when that one started.
func (c *client) hand(socket int) (*Launcher, error) {
	now := inheritedState()
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.current; l != nil && bytes.Equal(l.inheritedState, now) && l.conn.Write([]byte{0}, socket) == nil {
		l.idle.Reset(launcherIdle)
		return l, nil
	}
	c.retire()
	l, err := startLauncher()
	if err != nil {
		return nil, fmt.Errorf("start the launcher: %w", err)
	}
	c.current, l.inheritedState = l, now
	l.idle = time.AfterFunc(launcherIdle, l.Retire)
	return l, l.conn.Write([]byte{0}, socket)
}

// Retire lets the launcher finish its runs and exit. The next run starts another.
func Retire() {
	launchers.mu.Lock()
	defer launchers.mu.Unlock()
	launchers.retire()
}

// Retire keeps later runs from this launcher, which finishes those it has.
func (l *Launcher) Retire() {
	launchers.mu.Lock()
	defer launchers.mu.Unlock()
	if launchers.current == l {
		launchers.retire()
	}
}

func (c *client) retire() {
	if l := c.current; l != nil {
		c.current = nil
		l.idle.Stop()
		l.conn.Close()
		_ = l.process.Signal(unix.SIGCONT)      // A stopped one could not exit. It fails only for the dead.
		go func() { _, _ = l.process.Wait() }() // Only to reap it.
	}
}

func startLauncher() (*Launcher, error) {
	if !initialised || !inMainProgram() {
		return nil, errors.New("confine cannot run inside a C library or a plugin")
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	pair, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	far := os.NewFile(uintptr(pair[1]), "launcher's socket")
	defer far.Close()
	l := new(Launcher)
	l.conn, err = wire.Open(pair[0])
	if err != nil {
		return nil, err
	}
	l.process, err = os.StartProcess("/proc/self/exe", launcherArgs(), &os.ProcAttr{
		Dir: "/", Env: []string{}, Files: []*os.File{null, null, null, far},
		// A launcher that is stopped when its caller dies must wake to end its runs.
		Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGCONT},
	})
	if err != nil {
		l.conn.Close()
		return nil, err
	}
	return l, nil
}

// inMainProgram reports whether starting the executable again would reach this package's init.
func inMainProgram() bool {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-buildmode", Value: "c-archive"}) {
		return false
	}
	const startCode, endCode = 23, 24         // counted from the field after the name
	stat, _ := os.ReadFile("/proc/self/stat") // Without it there are no fields.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= endCode {
		return true // Starting the launcher fails too, and says why.
	}
	start, _ := strconv.ParseUint(string(fields[startCode]), 10, 64)
	end, _ := strconv.ParseUint(string(fields[endCode]), 10, 64)
	here := uint64(reflect.ValueOf(serveRuns).Pointer())
	return start <= here && here < end
}

// inheritedState describes what a child of this thread would inherit and a run could
// feel: ids, restrictions, limits, namespaces and the root. What cannot be read is left out.
func inheritedState() []byte {
	out := make([]byte, 0, 1024)
	status, _ := sys.ReadProc(unix.AT_FDCWD, "/proc/thread-self/status")
	for line := range bytes.Lines(status) {
		switch key, _, _ := bytes.Cut(line, []byte(":")); string(key) {
		case "Umask", "Uid", "Gid", "Groups", "CapEff", "CapBnd", "NoNewPrivs", "Seccomp_filters", "Cpus_allowed":
			out = append(out, line...)
		}
	}
	cgroup, _ := sys.ReadProc(unix.AT_FDCWD, "/proc/thread-self/cgroup")
	out = append(out, cgroup...)
	for _, name := range []string{"/", "/proc/thread-self/ns/mnt", "/proc/thread-self/ns/net", "/proc/thread-self/ns/uts"} {
		var stat unix.Stat_t
		_ = unix.Stat(name, &stat)
		out = append(out, sys.Bytes(stat.Dev, stat.Ino)...)
	}
	for resource := range unix.RLIMIT_RTTIME + 1 {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit)
		out = append(out, sys.Bytes(limit)...)
	}
	return out
}
