//go:build !linux

package engine

import (
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
)

func rootsSSHConfig(*resolve.Request) []plan.Text { return nil }
