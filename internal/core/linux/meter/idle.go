//go:build linux && (amd64 || arm64)

package meter

import (
	"bytes"
	"slices"
	"time"

	"github.com/confine/confine/internal/core/linux/sys"
)

// How long the processes that outlive a command may go on.
const (
	idleTime  = 50 * time.Millisecond
	graceTime = time.Second
)

// AwaitIdle waits until a tree has ended, has been idle for idleTime, has had
// graceTime, or is abandoned. It returns the names of the processes last seen alive.
func AwaitIdle(tree Tree, abandoned func() bool) []string {
	const firstPause, longestPause = 250 * time.Microsecond, 10 * time.Millisecond
	began := time.Now()
	lastWork, last := began, activity{}
	var alive []string
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		now := activityOf(tree)
		seen := now.names()
		if alive != nil && abandoned() {
			return alive // This look may have come after the kill.
		}
		alive = seen
		if now.busy || now.cpu != last.cpu {
			lastWork = time.Now()
		}
		last = now
		if len(now.alive) == 0 || time.Since(lastWork) >= idleTime || time.Since(began) >= graceTime {
			return alive
		}
		time.Sleep(pause)
	}
}

// activity is one look at a tree.
type activity struct {
	alive []int
	cpu   time.Duration
	// busy says that a thread has work to do, though it may be kept from doing it.
	busy bool
}

func activityOf(tree Tree) activity {
	pids, dead := tree()
	a := activity{cpu: dead}
	for _, pid := range pids {
		a.cpu += sys.CPUTime(pid)
		alive, tasks := false, procDir(pid)+"/task/"
		for _, thread := range names(tasks) {
			fields := statFields(tasks + thread)
			if len(fields) == 0 || fields[0][0] == 'Z' || fields[0][0] == 'X' {
				continue
			}
			alive, a.busy = true, a.busy || isBusy(tasks+thread, fields[0][0])
			if a.busy {
				break
			}
		}
		if alive {
			a.alive = append(a.alive, pid)
		}
	}
	if len(a.alive) == 0 && len(pids) > 0 {
		// One of them may have left a child between the listing and the look.
		a.alive = newcomers(tree, pids)
		a.busy = true
	}
	return a
}

func newcomers(tree Tree, known []int) []int {
	pids, _ := tree()
	return slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(known, pid) })
}

// isBusy counts waiting for a processor, a disk, the tracer or a slow reader as work.
func isBusy(thread string, state byte) bool {
	return state == 'R' || state == 'D' || state == 't' || bytes.HasSuffix(read(thread+"/wchan"), []byte("pipe_write"))
}

func (a activity) names() []string {
	list := make([]string, len(a.alive))
	for i, pid := range a.alive {
		list[i] = string(bytes.TrimSuffix(read(procDir(pid)+"/comm"), []byte("\n")))
	}
	return list
}
