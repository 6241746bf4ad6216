//go:build linux && (amd64 || arm64)

package launcher

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/linux/broker"
	"github.com/confine/confine/internal/core/linux/setup"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/wire"
)

// launcherFD is the launcher's end of the socket on which runs arrive.
const launcherFD = 3

func launcherArgs() []string { return []string{"confine-launcher", "--serve-confined-runs"} }

// initialised says that a new copy of this program would reach Init too, and newReporter is what Init was given.
var (
	initialised bool
	newReporter broker.NewReporter
)

// Init must be called while the program is initialised. In a launcher it serves
// runs and never returns. Without reporters, runs are confined just the same, and
// only their limits are reported.
func Init(reporters broker.NewReporter) {
	initialised, newReporter = true, reporters
	if slices.Equal(os.Args, launcherArgs()) {
		unix.Exit(serveRuns())
	}
}

// serveRuns is the whole of the launcher. Each byte on its socket brings the
// socket of one run. It ends when its caller has gone and its runs have ended.
func serveRuns() int {
	// Anyone can choose a program's arguments, so a program that was started
	// with more rights than its starter has must not take orders.
	if startedPrivileged() {
		return 125
	}
	_ = unix.CloseRange(launcherFD+1, 1<<32-1, unix.CLOSE_RANGE_CLOEXEC) // No child keeps them anyway.
	caller, err := wire.Open(launcherFD)
	if err != nil {
		return 125
	}
	setup.OriginalOpenFiles()
	sys.IgnoreChildSignals()
	spares := pool{refills: true}
	var runs sync.WaitGroup
	for {
		parcel, err := caller.Read(make([]byte, 1))
		if err != nil {
			caller.Close()
			runs.Wait()
			return 0
		}
		for _, fd := range parcel.FDs {
			if conn, err := wire.Open(fd); err == nil { // Otherwise the supervisor sees it close.
				runs.Go(func() { spares.serve(conn) })
			}
		}
	}
}

func startedPrivileged() bool {
	const atSecure = 23
	vector, err := unix.Auxv()
	return err != nil || slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == atSecure && entry[1] != 0 })
}

// inline is the pool of a process that is its own helper.
var inline *pool

// Inline makes this process its own helper, and starts on a sandbox at once. It
// is for a small program that makes one run and exits. Call it during
// initialisation, which runs on the one thread that outlives every reaper.
func Inline(isolation plan.Isolation) {
	b := newSandbox(isolation, 0)
	b.failure = b.fork()
	sys.IgnoreChildSignals()
	setup.OriginalOpenFiles()
	inline = &pool{spare: b}
	go b.live(nil)
}

// Connect returns the socket for one run, and the launcher at its other end,
// which is nil in a process that is its own helper.
func Connect() (*wire.Conn, *Launcher, error) {
	pair, err := wire.Pair()
	if err != nil {
		return nil, nil, err
	}
	var launcher *Launcher
	if inline == nil {
		launcher, err = launchers.hand(pair[1])
		unix.Close(pair[1])
	} else if far, opening := wire.Open(pair[1]); opening == nil {
		go inline.serve(far)
	}
	if err != nil {
		unix.Close(pair[0])
		return nil, nil, err
	}
	conn, err := wire.Open(pair[0])
	return conn, launcher, err
}
