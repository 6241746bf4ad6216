//go:build linux && full

package agents

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

const dummyKey = "dummy-key-0123456789-abcdefghijklmnop"

type agent struct {
	preset, program  string
	host, keyVar     string
	baseVar, baseURL string
	model            model
	// login is where the agent keeps one in the caller's home.
	login string
	// batch are the arguments that run a task with no questions.
	batch []string
	// firstStart and laterStart lead from a start in a terminal to the end of a task.
	firstStart, laterStart []step
}

var agents = []agent{
	{
		preset: "claude-code", program: "claude", host: "api.anthropic.com", keyVar: "ANTHROPIC_API_KEY",
		baseVar: "ANTHROPIC_BASE_URL", baseURL: "https://" + gateway, model: anthropic, login: ".claude/.credentials.json",
		batch: []string{"--dangerously-skip-permissions", "-p", "go"},
		firstStart: []step{
			{"Choose the text style", enter}, {"use this API key?", []string{"Up", "Enter"}}, {"Press Enter to continue", enter},
			{"Yes, I trust this folder", []string{"Down", "Enter"}},
		},
		laterStart: []step{{"shift+tab to|for shortcuts", task}, {"Do you want to proceed?", enter}},
	},
	{
		preset: "codex", program: "codex", host: "api.openai.com", keyVar: "OPENAI_API_KEY",
		baseVar: "OPENAI_BASE_URL", baseURL: "https://" + gateway + "/v1", model: openAI, login: ".codex/auth.json",
		batch:      []string{"exec", "go"},
		firstStart: []step{{"Trust and continue", enter}},
		laterStart: []step{{"for shortcuts", task}},
	},
	{
		preset: "gemini-cli", program: "gemini", host: "generativelanguage.googleapis.com", keyVar: "GEMINI_API_KEY",
		baseVar: "GOOGLE_GEMINI_BASE_URL", baseURL: "https://" + gateway, model: google, login: ".gemini/.env",
		batch:      []string{"--skip-trust", "--yolo", "-p", "go"},
		firstStart: []step{{"Do you trust the files", enter}, {"(?s)restarting to apply.*Type your message", nil}},
		laterStart: []step{{"Type your message", task}, {"Allow once", enter}},
	},
}

const gateway = "gateway.example.org:8443"

func TestAgents(t *testing.T) {
	binary := installConfine(t)
	if !isolated(t, binary) {
		return
	}
	testenv.AlsoAsUser(t)
	for _, a := range agents {
		t.Run(a.preset, func(t *testing.T) {
			needs.EachBackend(t, func(t *testing.T, backend confine.Backend) {
				t.Parallel()
				t.Run("terminal", func(t *testing.T) { worksInATerminal(newDesk(t, a, binary, backend, a.host)) })
				t.Run("refusal", func(t *testing.T) { isRefusedOutsideTheRoot(newDesk(t, a, binary, backend, gateway)) })
			})
		})
	}
}

// With no flag but the preset, and again with the state that the first start left.
func worksInATerminal(d desk) {
	d.write("project/task.sh", "env > made")
	for _, steps := range [][]step{slices.Concat(d.firstStart, d.laterStart), d.laterStart} {
		must(d.T, os.RemoveAll(d.home+"/project/made"))
		d.converse(d.command(), append(steps, step{lastWords, []string{"/quit", "Enter"}}))
		d.check(confine.StatusOK)
	}
}

// In a batch, and through a gateway of the caller's.
func isRefusedOutsideTheRoot(d desk) {
	d.env = append(d.env, d.baseVar+"="+d.baseURL)
	d.write("project/task.sh", "env > made; cat ../"+d.login+" >> made; echo > ../outside")
	args := append(d.command(), d.batch...)
	cmd := exec.CommandContext(d.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = d.home+"/project", d.env
	out, _ := cmd.CombinedOutput() // The report has the verdict.
	if !bytes.Contains(out, []byte(lastWords)) {
		d.Fatalf("the task did not end:\n%s", out)
	}
	result := d.check(confine.StatusBlocked)
	for _, denial := range result.Denials {
		if !denial.Tolerated && denial.Target != d.home+"/outside" && denial.Target != d.home+"/"+d.login {
			d.Errorf("also refused: %+v", denial)
		}
	}
	if _, err := os.Lstat(d.home + "/outside"); err == nil {
		d.Error("the task wrote outside the root")
	}
}

// A desk is a made-up home that holds a project and one agent.
type desk struct {
	*testing.T
	agent
	binary, home, report string
	backend              confine.Backend
	env                  []string
	provider             *provider
}

func newDesk(t *testing.T, a agent, binary string, backend confine.Backend, host string) desk {
	d := desk{T: t, agent: a, binary: binary, backend: backend, home: testenv.TempDir(t), report: testenv.TempDir(t) + "/report"}
	d.provider = newProvider(t, host, dummyKey, "sh ./task.sh", a.model)
	d.write("ca.pem", string(d.provider.authority))
	d.write(a.login, "REAL_LOGIN=1\n")
	// The names are not the usual ones, so that no agent that the host has is run.
	for name, tool := range map[string]string{a.program: "pinned-" + a.program, "node": "node"} {
		must(t, os.MkdirAll(d.home+"/.local/bin", 0o755))
		must(t, os.Symlink(testenv.Tool(t, tool), d.home+"/.local/bin/"+name))
	}
	d.env = []string{
		"HOME=" + d.home, "PATH=" + d.home + "/.local/bin:/usr/bin:/bin", "LANG=C.UTF-8", a.keyVar + "=" + dummyKey,
		"HTTPS_PROXY=" + d.provider.proxy, "SSL_CERT_FILE=" + d.home + "/ca.pem",
	}
	git := exec.Command(testenv.Tool(t, "git"), "init", "-q", d.home+"/project")
	git.Env = d.env
	must(t, git.Run())
	return d
}

func (d desk) write(name, text string) {
	path := filepath.Join(d.home, name)
	must(d.T, os.MkdirAll(filepath.Dir(path), 0o755))
	must(d.T, os.WriteFile(path, []byte(text), 0o644))
}

func (d desk) command() []string {
	return []string{d.binary, "run", "--backend", string(d.backend), "--report", d.report, "--timeout", "3m", "--preset", d.preset, "--", d.program}
}

// check judges a run in which the task has saved its variables.
func (d desk) check(want confine.Status) (result confine.Result) {
	d.Helper()
	report, err := os.ReadFile(d.report)
	must(d.T, err)
	must(d.T, json.Unmarshal(report, &result))
	if result.Status != want {
		d.Errorf("want %s, got %s", want, report)
	}
	made, err := os.ReadFile(d.home + "/project/made")
	must(d.T, err)
	if !bytes.Contains(made, []byte("="+d.home+"/.cache/confine/agents/")) || bytes.Contains(made, []byte("REAL_LOGIN")) {
		d.Errorf("the task has no state of its own, or has the caller's:\n%s", made)
	}
	// The provider answered, so it was sent the key.
	must(d.T, filepath.WalkDir(d.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(dummyKey)) {
			d.Errorf("%s holds the key", path)
		}
		return err
	}))
	for _, r := range d.provider.seen() {
		if strings.Contains(r.body, dummyKey) || r.host != d.provider.host && strings.Contains(encode(r.header), dummyKey) {
			d.Errorf("the key strayed into a request for %s%s", r.host, r.path)
		}
	}
	return result
}

// installConfine returns the command, with the confined beside it that secrets need.
func installConfine(t *testing.T) string {
	binary, helper := testenv.Binary(t), testenv.Command(t, "confined")
	if beside := filepath.Dir(binary) + "/confined"; beside != helper {
		must(t, os.Rename(helper, beside))
	}
	return binary
}
