//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// TestSessions runs each transcript in testdata/sessions with each $BACKEND. The session s is stopped afterwards.
func TestSessions(t *testing.T) {
	binary := testenv.BinaryWithProxy(t)
	for _, backend := range []confine.Backend{confine.BackendNamespace, confine.BackendLandlock} {
		t.Run(string(backend), func(t *testing.T) {
			needs.Backend(t, backend)
			testscript.Run(t, testscript.Params{
				Dir: "testdata/sessions",
				Setup: func(env *testscript.Env) error {
					// In /tmp, a session would have other tests' grants of /tmp refused.
					runtime, err := os.MkdirTemp("/var/tmp", "confine-test-")
					env.Setenv("PATH", filepath.Dir(binary)+":/usr/bin:/bin")
					env.Setenv("HOME", env.WorkDir+"/home")
					env.Setenv("XDG_RUNTIME_DIR", runtime)
					env.Setenv("BACKEND", string(backend))
					env.Values[testKey{}] = env.T()
					env.Defer(func() {
						stop := exec.Command(binary, "stop", "s")
						stop.Env = []string{"XDG_RUNTIME_DIR=" + runtime}
						_ = stop.Run() // The transcript may have stopped it.
						os.RemoveAll(runtime)
					})
					return errors.Join(err, os.Mkdir(env.WorkDir+"/home", 0o755), os.MkdirAll(env.WorkDir+"/root", 0o755))
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){"need": need, "status": status, "json": jsonField, "await": await, "serve": serve},
			})
		})
	}
}
