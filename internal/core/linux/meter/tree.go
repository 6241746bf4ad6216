//go:build linux && (amd64 || arm64)

package meter

import (
	"strconv"
	"time"
)

// Tree returns the live processes of a run, and the CPU time of its dead ones.
type Tree func() (live []int, dead time.Duration)

// Descendants is the Tree of a run that is not traced. It misses the time of
// processes that nobody waits for. A child of root's that sends no signal at its
// end is confine's own, and is left out: the run cannot make such a child.
func Descendants(root int) Tree {
	const parent, childUser, childSystem, exitSignal, tick = 1, 13, 14, 35, 10 * time.Millisecond
	return func() (live []int, dead time.Duration) {
		children, reaped := map[int][]int{}, map[int]time.Duration{}
		for _, name := range names("/proc") {
			pid, err := strconv.Atoi(name)
			if err != nil {
				continue
			}
			fields := statFields(procDir(pid))
			if len(fields) <= exitSignal {
				continue
			}
			ppid := int(number(fields[parent]))
			if ppid != root || number(fields[exitSignal]) != 0 {
				children[ppid] = append(children[ppid], pid)
				reaped[pid] = time.Duration(number(fields[childUser])+number(fields[childSystem])) * tick
			}
		}
		live = []int{root}
		for i := 0; i < len(live); i++ {
			pid := live[i]
			live, dead = append(live, children[pid]...), dead+reaped[pid]
			delete(children, pid)
		}
		return live[1:], dead
	}
}
