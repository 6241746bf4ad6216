//go:build !linux

package secret

import (
	"context"
	"io/fs"

	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
)

// Process is a running proxy. Only Linux has one.
type Process struct {
	gateway.Inspector
	Authority string
}

// Start refuses.
func Start(context.Context, string, Setup) (*Process, *plan.Failure) {
	return nil, plan.Fail(plan.Unavailable, "--secret and --allow-http need Linux")
}

// Close does nothing.
func (*Process) Close() (lost bool) { return false }

func owner(fs.FileInfo) uint32 { return 0 }
