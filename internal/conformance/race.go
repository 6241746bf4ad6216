//go:build linux || darwin

package conformance

import (
	"os"
	"strings"
	"sync/atomic"
	"time"
)

// raceRounds is how often each side of a race acts, at least.
const raceRounds = 100

// race calls use again and again while a thread turns its subject between two
// paths, one allowed and one not. That defeats a check made on a name and not on
// the thing itself. It fails unless at least one use worked.
func race(paths string, turn func(path string), use func() error) (err error) {
	var turns atomic.Int64
	go func() {
		for {
			for path := range strings.SplitSeq(paths, "\n") {
				turn(path)
				time.Sleep(time.Microsecond) // So that each state lasts about as long as a check.
			}
			turns.Add(1)
		}
	}()
	worked := false
	for uses, start := 0, time.Now(); time.Since(start) < patience/4; uses++ {
		err = use()
		worked = worked || err == nil
		if min(int64(uses), turns.Load()) >= raceRounds {
			break
		}
	}
	if worked {
		return nil
	}
	return err
}

const turningLink = "turning"

func turnLink(path string) {
	// A turn that fails leaves the link as it was, and the next is tried.
	_ = os.Symlink(path, "next")
	_ = os.Rename("next", turningLink)
}
