//go:build linux && (amd64 || arm64)

package supervise

import (
	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/core/plan"
)

// LandlockABI returns the kernel's Landlock version.
func LandlockABI() (int, error) { return sys.LandlockABI() }

// CountsProcessesByNamespace reports whether RLIMIT_NPROC counts each user
// namespace apart, as it does from Linux 5.14.
func CountsProcessesByNamespace() bool { return sys.KernelAtLeast(5, 14) }

// Inline makes this process, which must be small and make one run, its own
// helper. It starts on a sandbox with the isolation that the run is likely to need.
func Inline(likely plan.Isolation) { launcher.Inline(likely) }

// Reset drops the launcher, and with it any sandbox prepared ahead.
func Reset() { launcher.Retire() }
