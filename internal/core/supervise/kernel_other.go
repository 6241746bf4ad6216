//go:build !(linux && (amd64 || arm64))

package supervise

import (
	"errors"

	"github.com/confine/confine/internal/core/plan"
)

// LandlockABI reports that there is no Landlock.
func LandlockABI() (int, error) { return 0, errors.ErrUnsupported }

// CountsProcessesByNamespace is true only on Linux.
func CountsProcessesByNamespace() bool { return false }

// Inline does nothing where there is no helper.
func Inline(plan.Isolation) {}

// Reset does nothing where there is no launcher.
func Reset() {}
