// Package engine takes a command from request to result: it checks it, chooses
// a backend, has the core plan and run it, and gives the verdict. Its types
// mirror the root package's, which documents them.
package engine

import (
	"context"
	"io"
	"os"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/secret"
)

// Command is a request that has not been checked yet.
type Command struct {
	// Spec holds the program, the paths and the limits. The engine fills in the rest.
	resolve.Spec
	// BadLimits says why the limits could not be converted, and refuses the run.
	BadLimits *plan.Failure

	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Signals        <-chan os.Signal
	PassFDs        []int
	// OnStart and OnDenial, if not nil, must not block.
	OnStart  func()
	OnDenial func(Denial)

	// OnAsk is called only if Ask is set.
	Ask   bool
	OnAsk func(context.Context, string) plan.Answer

	Backend                 Backend
	ReadScope, ObserveLevel string
	Scratch, Strict         bool
	SSHAgent                bool
	HomeFiles               map[string]string
	AllowHosts              []string
	AllowPorts, Publish     []int
	Secrets, AllowHTTP      []string
	// inspection is what readSecrets has made of those two, or nil.
	inspection *secret.Policy
}

// Backend names a way of confining.
type Backend string

// The backends.
const (
	BackendNamespace Backend = "namespace"
	BackendLandlock  Backend = "landlock"
	BackendUserspace Backend = "userspace"
	BackendDisabled  Backend = "disabled"
)
