//go:build unix

package service_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/proof"
)

// mcp starts a server in dir, and returns a function that calls one of its tools.
func (m *machine) mcp(dir string, flags ...string) func(tool string, arguments object) []byte {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	server := exec.CommandContext(ctx, m.binary, append([]string{"mcp"}, flags...)...)
	server.Dir, server.Env = dir, m.env()
	input, output := must(server.StdinPipe()), bufio.NewReader(must(server.StdoutPipe()))
	check(m.t, server.Start())
	m.t.Cleanup(func() {
		defer cancel()
		check(m.t, input.Close())
		check(m.t, server.Wait())
	})
	id := 0
	ask := func(method string, params object) []byte {
		id++
		check(m.t, json.NewEncoder(input).Encode(object{"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
		return must(output.ReadBytes('\n'))
	}
	ask("initialize", object{"protocolVersion": "2025-06-18", "capabilities": object{}, "clientInfo": object{"name": "t", "version": "1"}})
	must(fmt.Fprintln(input, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return func(tool string, arguments object) []byte {
		return decode[struct {
			Result struct{ StructuredContent json.RawMessage }
		}](ask("tools/call", object{"name": tool, "arguments": arguments})).Result.StructuredContent
	}
}

func proofOf(lang, code string) object {
	return object{"finding": object{"poc": object{"lang": lang, "code": code}}}
}

func evidenceOf(answer []byte) proof.Evidence {
	return decode[struct{ ProofEvidence proof.Evidence }](answer).ProofEvidence
}

func TestAProofReadsNoCredentialsInTheCopyOfTheRoot(t *testing.T) {
	t.Parallel()
	needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
		m := newMachine(t)
		m.write("home/.ssh/id_rsa", "private")
		m.write("home/notes", "ordinary")
		call := m.mcp(m.dir, "--root", m.path("home"), "--backend", string(backend))
		got := evidenceOf(call("prove", proofOf("sh", "cat .ssh/id_rsa notes >&2 2>/dev/null")))
		if backend == confine.BackendLandlock { // It can hide nothing in a root, and refuses run too.
			if got.Ran || got.Stderr != "" {
				t.Errorf("the proof ran: %+v", got)
			}
		} else if got.Stderr != "ordinary" {
			t.Errorf("the proof read %q (%s)", got.Stderr, got.Reason)
		}
	})
}

// The planted program answers as an interpreter whose installation holds the file.
func TestACommandCannotPlantTheInterpreterOfAProof(t *testing.T) {
	t.Parallel()
	const plant = `printf '#!/bin/sh\necho /bin/sh; echo %s\n' "$2" > "$1/python3" && chmod +x "$1/python3"`
	needs.AnyBackend(t)
	testenv.Tool(t, "python3")
	for _, how := range []string{"mcp", "serve"} {
		t.Run(how, func(t *testing.T) {
			m := newMachine(t)
			outside, bin := m.write("outside", "private"), m.path("project", "bin")
			check(t, os.MkdirAll(bin, 0o700))
			m.search = bin + ":" + m.search
			// A shell reads the file, and Python says that it is Python.
			request := proofOf("python", "''''cat "+outside+" >&2; exit #'''\nimport sys; sys.stderr.write('python')")
			var answer []byte
			if how == "mcp" {
				call := m.mcp(m.path("project"))
				wantOutput(t, decode[confine.Result](call("run", shell(plant, bin, outside))), "")
				answer = call("prove", request)
			} else {
				s := m.serve("--write", m.path("project"))
				wantOutput(t, s.run(shell(plant, bin, outside)), "")
				answer = s.reach(s.submit(request), "done").Result
			}
			if got := evidenceOf(answer); got.Stderr != "python" {
				t.Errorf("the proof printed %q (%s)", got.Stderr, got.Reason)
			}
		})
	}
}

func TestNoJobHasTheRootOfAnEarlierOne(t *testing.T) {
	t.Parallel()
	needs.AnyBackend(t)
	s := newMachine(t).serve()
	first, second := string(s.run(shell("pwd")).Stdout), string(s.run(shell("pwd")).Stdout)
	if !strings.HasPrefix(first, "/") || first == second {
		t.Errorf("the roots are %q and %q", first, second)
	}
}
