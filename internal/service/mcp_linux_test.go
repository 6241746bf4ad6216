package service_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

func TestMCPSessionWithTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		t.Parallel()
		newMachine(t).drive("session.mjs", backend)
	})
}

// A background process and a call under way both hold a lock, which is free once they are dead.
func TestMCPSessionEndsWithTheServer(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "flock")
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		for _, signal := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGKILL} {
			m := newMachine(t)
			lock := must(os.Open(m.write("project/lock", "")))
			defer lock.Close()
			free := func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil }
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			server := exec.CommandContext(ctx, m.binary, "mcp", "--session", "--backend", string(backend))
			server.Dir, server.Env, server.Stdout = m.path("project"), m.env(), io.Discard
			input := must(server.StdinPipe())
			check(t, server.Start())
			must(fmt.Fprintln(input, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"args":["sh","-c","setsid flock -s lock sh -c 'touch a; sleep 300' &"]}}}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"run","arguments":{"args":["flock","-s","lock","sh","-c","touch b; sleep 300"]}}}`))
			eventually(t, "both to start", func() bool { return len(must(os.ReadDir(m.path("project")))) == 3 })
			if free() {
				t.Fatal("nothing holds the lock")
			}
			if signal == 0 {
				check(t, input.Close())
			} else {
				check(t, server.Process.Signal(signal))
			}
			err := server.Wait()
			if signal == syscall.SIGKILL {
				eventually(t, "the session to die", free)
			} else if left := must(os.ReadDir(m.path("tmp"))); err != nil || !free() || len(left) > 0 {
				t.Errorf("after signal %d: %v; the lock is free: %t; it left %v", signal, err, free(), left)
			}
		}
	})
}
