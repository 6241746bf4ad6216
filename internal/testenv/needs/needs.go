// Package needs asks for a working backend on behalf of a test. It is apart
// from testenv because it imports confine.
package needs

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
)

var probed = sync.OnceValue(func() []confine.Support { return confine.Probe(context.Background()) })

// Candidates returns the real backends of this system, working or not.
func Candidates() []confine.Backend {
	if runtime.GOOS == "darwin" {
		return []confine.Backend{confine.BackendUserspace}
	}
	return []confine.Backend{confine.BackendNamespace, confine.BackendLandlock}
}

// Backend skips the test unless backend works here, or fails it if the backend
// is required.
func Backend(t testing.TB, backend confine.Backend) {
	t.Helper()
	why := "it is not a candidate on this system"
	for _, support := range probed() {
		if support.Backend != backend {
			continue
		}
		if support.Available {
			return
		}
		why = support.Reason.Message
	}
	testenv.Missing(t, string(backend), "the %s backend does not work: %s", backend, why)
}

// AnyBackend returns the backend that a run would choose. Without one it skips
// the test, or fails it if any backend is required.
func AnyBackend(t testing.TB) confine.Backend {
	t.Helper()
	for _, support := range probed() {
		if support.Available {
			return support.Backend
		}
	}
	for _, backend := range Candidates() {
		if testenv.Required(string(backend)) {
			Backend(t, backend)
		}
	}
	testenv.Skip(t, "no backend works on this host")
	return confine.BackendDisabled
}

// EachBackend runs test as a subtest for each candidate.
func EachBackend(t *testing.T, test func(t *testing.T, backend confine.Backend)) {
	t.Helper()
	for _, backend := range Candidates() {
		t.Run(string(backend), func(t *testing.T) {
			Backend(t, backend)
			test(t, backend)
		})
	}
}
