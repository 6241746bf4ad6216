//go:build linux && (amd64 || arm64)

package launcher

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
)

// Resume continues a launcher that a signal has stopped, since it enforces no
// limit meanwhile. Its runs go on, and later ones get a new launcher.
func (l *Launcher) Resume() {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, l.process.Pid, &info, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil)
	if err == nil && info.Code == setup.ChildStopped {
		_ = l.process.Signal(unix.SIGCONT) // It fails only for the dead.
		l.Retire()
	}
}

// pulse is the last look at a launcher.
type pulse struct {
	looking sync.Mutex
	at      time.Time
	// cpu is the launcher's CPU time when it was poked.
	cpu   time.Duration
	stuck atomic.Bool
}

// Stuck reports whether the launcher is held, as by a debugger or a freezer, and
// pokes it for the next call. One that waits for a processor or a disk is only slow.
// A look reads every thread, so runs share one that is younger than maxAge.
func (l *Launcher) Stuck(maxAge time.Duration) bool {
	if p := &l.pulse; p.looking.TryLock() {
		defer p.looking.Unlock()
		if time.Since(p.at) >= maxAge {
			p.stuck.Store(l.look())
			p.at = time.Now()
		}
	}
	return l.pulse.stuck.Load()
}

func (l *Launcher) look() (stuck bool) {
	states, now := threadStates(l.process.Pid), sys.CPUTime(l.process.Pid)
	ignoredPoke := now != 0 && now == l.pulse.cpu
	l.pulse.cpu = now
	// These fail only for the dead. A launcher that can run spends time on SIGURG, and nothing more.
	_ = l.process.Signal(unix.SIGCONT)
	_ = l.process.Signal(unix.SIGURG)
	for _, reaper := range children(l.process.Pid) {
		_ = unix.Kill(reaper, unix.SIGCONT)
	}
	return states != "" && !strings.ContainsAny(states, "RD") && (ignoredPoke || strings.ContainsAny(states, "Tt"))
}

// Kill ends the launcher, at which the kernel kills all of its runs. It waits
// for them to die, for at most patience.
func (l *Launcher) Kill(patience time.Duration) {
	l.killing.Lock()
	defer l.killing.Unlock()
	if l.killed {
		return
	}
	l.killed = true
	// The list is complete enough: a traced process cannot fork while its tracer
	// is stuck, and an untraced one dies before its reaper does.
	tree := children(l.process.Pid)
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children(tree[i])...)
	}
	_ = l.process.Kill() // It fails only for the dead.
	l.conn.Close()       // This wakes a run that is being handed over, and holds the lock that Retire needs.
	l.Retire()
	deadline := time.Now().Add(patience)
	for _, pid := range tree {
		awaitDeath(pid, deadline)
	}
}

// Killed reports whether Kill was called, and if so returns only when Kill has.
func (l *Launcher) Killed() bool {
	l.killing.Lock()
	defer l.killing.Unlock()
	return l.killed
}

func awaitDeath(pid int, deadline time.Time) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return // It is gone, or there is no descriptor to wait with.
	}
	defer unix.Close(pidfd)
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(max(time.Until(deadline), 0).Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// readThreads returns one file of each thread of a process that is still there.
func readThreads(pid int, file string) (texts [][]byte) {
	names, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/" + file) // The pattern is well formed.
	for _, name := range names {
		if text, err := os.ReadFile(name); err == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

// threadStates returns the kernel's letter for the state of each thread.
func threadStates(pid int) (states string) {
	for _, stat := range readThreads(pid, "stat") {
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 0 {
			states += string(fields[0])
		}
	}
	return states
}

func children(pid int) (pids []int) {
	for _, list := range readThreads(pid, "children") {
		for field := range bytes.FieldsSeq(list) {
			if child, err := strconv.Atoi(string(field)); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}
