//go:build linux && (amd64 || arm64)

package supervise

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

// checkCanary passes only a refusal: a full disk or a missing folder proves
// nothing. It also looks for the file itself, whatever it was told.
func checkCanary(p *plan.Plan, errno syscall.Errno) *plan.Failure {
	canary := p.Canary
	_, err := os.Lstat(canary)
	if errno != 0 && plan.IsTransient(err) {
		return plan.Fail(plan.Setup, "look for the canary: %v", err)
	}
	if !errors.Is(err, os.ErrNotExist) || errno == 0 {
		_ = os.Remove(canary) // The run is refused either way.
		return plan.Fail(plan.Canary, "the sandbox let a write to %q through", canary)
	}
	if errno == unix.EMFILE || errno == unix.ENFILE || errno == unix.ENOMEM { // The write was never checked.
		return plan.Fail(plan.Setup, "try the canary: %v", errno)
	}
	if errno != unix.EROFS && (p.CanaryByMount || errno != unix.EACCES && errno != unix.EPERM) {
		return plan.Fail(plan.Canary, "the write to %q failed, but was not refused: %v", canary, errno)
	}
	return nil
}

func canaryIsThere(p *plan.Plan) bool {
	_, err := os.Lstat(p.Canary)
	return err == nil
}
