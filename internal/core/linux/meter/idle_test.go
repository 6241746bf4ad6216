//go:build linux && (amd64 || arm64)

package meter

import (
	"os"
	"testing"
	"time"
)

func TestProcessesKilledDuringTheWaitAreStillNamed(t *testing.T) {
	looks := 0
	killed := func() bool { return looks > 1 }
	tree := func() ([]int, time.Duration) {
		looks++
		if killed() {
			return nil, 0
		}
		return []int{os.Getpid()}, 0
	}
	names := AwaitIdle(tree, killed)
	if len(names) != 1 || names[0] == "" {
		t.Errorf("named %q", names)
	}
}
