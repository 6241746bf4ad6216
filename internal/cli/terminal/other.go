//go:build !linux && !darwin

package terminal

import (
	"os"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/cli/display"
	"github.com/confine/confine/internal/engine"
)

// Session is never made, as no command runs on this system.
type Session struct{}

// Attach leaves cmd as it is.
func Attach(*confine.Command, chan<- os.Signal) (*Session, error) { return nil, nil }

// Options returns no options.
func (*Session) Options() engine.Options { return engine.Options{} }

// Close does nothing.
func (*Session) Close() {}

// ShowThrough does nothing.
func (*Session) ShowThrough(*display.Live) {}
