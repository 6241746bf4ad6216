package engine

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"

	"github.com/confine/confine/internal/core/backend"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/core/supervise"
)

const system = runtime.GOOS + "/" + runtime.GOARCH

// planners holds every way of starting a command. Each of them confines it.
var planners = map[Backend]backend.Planner{
	BackendNamespace: backend.Namespace,
	BackendLandlock:  backend.Landlock,
	BackendUserspace: backend.Userspace,
}

// candidates lists this system's backends, in the order tried.
func candidates() []Backend {
	switch system {
	case "linux/amd64", "linux/arm64":
		return []Backend{BackendNamespace, BackendLandlock}
	case "darwin/amd64", "darwin/arm64":
		return []Backend{BackendUserspace}
	default:
		return nil
	}
}

// describeHost assumes every ability that only a run can show to be missing.
func describeHost(handicap plan.Handicap) backend.Host {
	host := backend.Host{
		Root: os.Geteuid() == 0, NoTracing: handicap.NoTracing, NoBorrowing: handicap.NoBorrowing, NoListener: handicap.NoListener,
		ProcsByNamespace: supervise.CountsProcessesByNamespace(), Nonce: strconv.FormatUint(rand.Uint64(), 36), List: resolve.List,
	}
	host.Name, _ = os.Hostname() // It only completes the run's hosts file.
	switch {
	case handicap.Privilege != "":
		host.Privileges = []plan.Privilege{handicap.Privilege}
	case host.Root:
		host.Privileges = []plan.Privilege{plan.MapToSelf, plan.RealRoot} // For root the two maps are one.
	default:
		host.Privileges = []plan.Privilege{plan.MapToSelf, plan.MapToRoot}
	}
	switch abi, err := supervise.LandlockABI(); {
	case err != nil:
		host.NoLandlock = fmt.Sprintf("this kernel offers no Landlock (%v)", err)
	case handicap.LandlockABI < 0:
		host.NoLandlock = "this kernel offers no Landlock"
	case handicap.LandlockABI > 0:
		host.LandlockABI = min(abi, handicap.LandlockABI)
	default:
		host.LandlockABI = abi
	}
	return host
}
