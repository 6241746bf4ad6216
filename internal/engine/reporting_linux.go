//go:build linux && (amd64 || arm64)

package engine

import (
	"github.com/confine/confine/internal/core/linux/launcher"
	"github.com/confine/confine/internal/report/observe"
)

func init() { launcher.Init(observe.New) }
