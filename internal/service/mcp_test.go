//go:build unix

package service_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// clientVar names a folder in which npm has installed testdata/mcp/package.json.
const clientVar = "CONFINE_MCP_CLIENT"

// drive runs a script of testdata/mcp, which uses the official client, on the folder "root".
func (m *machine) drive(script string, backend confine.Backend, env ...string) {
	m.t.Helper()
	node, modules := testenv.Tool(m.t, "node"), filepath.Join(os.Getenv(clientVar), "node_modules")
	if _, err := os.Stat(modules); err != nil || !filepath.IsAbs(modules) {
		testenv.Missing(m.t, "tools", "%s names no folder with the MCP client; see docs/testing.md", clientVar)
	}
	check(m.t, os.CopyFS(m.path("client"), os.DirFS("testdata/mcp")))
	check(m.t, os.Symlink(modules, m.path("client", "node_modules")))
	check(m.t, os.MkdirAll(m.path("root"), 0o700))
	ctx, cancel := context.WithTimeout(m.t.Context(), 3*patience)
	defer cancel()
	client := exec.CommandContext(ctx, node, script, m.binary, m.path("root"), string(backend))
	client.Dir, client.Env, client.WaitDelay = m.path("client"), append(m.env(), env...), time.Second
	if out, err := client.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("all held")) {
		m.t.Fatalf("%v\n%s", err, out)
	}
}

func TestMCPWithTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		t.Parallel()
		newMachine(t).drive("client.mjs", backend)
	})
}

func TestMCPWithoutASandboxSaysWhyInEachCall(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--session=false", "--session"} {
		m := newMachine(t)
		check(t, os.Mkdir(m.path("root"), 0o700))
		call := m.mcp(m.path("root"), "--backend", "disabled", flag)
		for range 2 {
			if got := decode[confine.Result](call("run", shell("touch ran"))); got.Status != confine.StatusDisabled || len(got.Warnings) > 0 {
				t.Errorf("with %s: %+v", flag, got)
			}
		}
		if left := must(os.ReadDir(m.path("root"))); len(left) > 0 {
			t.Errorf("with %s it made %v", flag, left)
		}
	}
}

func TestMCPEndsItsCommandsWhenItEnds(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	for _, how := range []string{"input", "signal"} {
		m := newMachine(t)
		check(t, os.Mkdir(m.path("project"), 0o700))
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		server := exec.CommandContext(ctx, m.binary, "mcp")
		server.Dir, server.Env = m.path("project"), m.env()
		var notes bytes.Buffer
		server.Stderr = &notes
		input := must(server.StdinPipe())
		check(t, server.Start())
		must(fmt.Fprintln(input, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"args":["sh","-c","touch .envrc began; sleep 300"]}}}`))
		eventually(t, "the command to start", func() bool { _, err := os.Stat(m.path("project", "began")); return err == nil })
		if how == "input" {
			check(t, input.Close())
		} else {
			check(t, server.Process.Signal(os.Interrupt))
		}
		if err := server.Wait(); err != nil {
			t.Errorf("after the end of its %s: %v", how, err)
		}
		if left := must(os.ReadDir(m.path("tmp"))); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
		if !bytes.Contains(notes.Bytes(), []byte(".envrc")) {
			t.Errorf("after the end of its %s nobody heard of the call's change: %s", how, &notes)
		}
	}
}
