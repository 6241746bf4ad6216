//go:build unix

package service_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestMCPWithTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	node, npm, dir := testenv.Tool(t, "node"), testenv.Tool(t, "npm"), t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/mcp")))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	install := exec.CommandContext(ctx, npm, "install", "--ignore-scripts", "--engine-strict", "--prefer-offline", "--fetch-retries=0", "--no-audit", "--no-fund")
	install.Dir = dir
	if out, err := install.CombinedOutput(); err != nil {
		testenv.Missing(t, "npm", "npm cannot install the MCP client: %v\n%s", err, out)
	}
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		check(t, os.Mkdir(m.path("root"), 0o700))
		client := exec.CommandContext(ctx, node, "client.mjs", m.binary, m.path("root"), string(backend))
		client.Dir, client.Env, client.WaitDelay = dir, m.env(), time.Second
		if out, err := client.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("all held")) {
			t.Errorf("%v\n%s", err, out)
		}
	})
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
		input := must(server.StdinPipe())
		check(t, server.Start())
		must(fmt.Fprintln(input, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"args":["sh","-c","touch began; sleep 300"]}}}`))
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
	}
}
