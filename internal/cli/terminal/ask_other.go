//go:build !linux

package terminal

import (
	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
)

// Asker asks nothing, as no backend of this system runs a command with --ask.
type Asker struct{}

// NewAsker leaves cmd as it is.
func NewAsker(*confine.Command, *Session, *display.Live) (*Asker, error) { return &Asker{}, nil }

// Close does nothing.
func (*Asker) Close() {}
