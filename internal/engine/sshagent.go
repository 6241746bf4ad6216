package engine

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/report"
)

const (
	agentVariable = "SSH_AUTH_SOCK"
	startAgent    = `start one with eval "$(ssh-agent)", and give it a key with ssh-add`
)

// resolveWithAgent resolves spec with the caller's agent and known hosts, and
// adds the variable and the scratch folder's files to cmd. The socket is never
// taken from cmd.Env, which a less trusted party may have written.
func (cmd *Command) resolveWithAgent(spec resolve.Spec) (*resolve.Request, *plan.Failure) {
	socket := os.Getenv(agentVariable)
	if failure := checkAgent(socket); failure != nil {
		return nil, failure
	}
	spec.Sockets = append(slices.Clip(spec.Sockets), socket)
	for _, home := range spec.Homes {
		for _, name := range []string{"known_hosts", "known_hosts2"} {
			spec.Public = append(spec.Public, resolve.PublicFile{Name: home + "/.ssh/" + name, Why: "ssh's known hosts, for --ssh-agent"})
		}
	}
	req, failure := resolve.Resolve(spec)
	if failure != nil {
		failure.Message = strings.Replace(failure.Message, `--allow-socket "`+socket+`"`, `--ssh-agent, whose socket is "`+socket+`"`, 1)
		return nil, failure
	}
	for i, rule := range slices.Backward(req.Rules) {
		if rule.Kind != resolve.Socket || rule.Given != socket {
			continue
		}
		if !resolve.Within(rule.Path, req.GrantedSockets) {
			return nil, plan.Fail(plan.Invalid, "use --ssh-agent: its socket %q is hidden", rule.Path).WithHint("drop the --hide that covers it")
		}
		req.Rules[i].Given, req.Rules[i].Why = "", "your agent, for --ssh-agent"
		// A link on the way to the socket may be hidden from the run.
		cmd.Env = append([]string{agentVariable + "=" + rule.Path}, cmd.Env...)
		break
	}
	for _, attempt := range sshAttempts(cmd, req) {
		req.Rules = append(req.Rules, resolve.Rule{Kind: "tolerate", Path: attempt.Glob, Why: attempt.Why})
	}
	if cmd.Scratch {
		files := knownHostsCopies(req)
		maps.Copy(files, cmd.HomeFiles)
		cmd.HomeFiles = files
	}
	return req, nil
}

func checkAgent(socket string) *plan.Failure {
	if socket == "" {
		return plan.Fail(plan.Invalid, "use --ssh-agent: %s is not set, so there is no agent", agentVariable).WithHint(startAgent)
	}
	if info, err := os.Stat(socket); err != nil || info.Mode().Type() != fs.ModeSocket {
		return plan.Fail(plan.Invalid, "use --ssh-agent: %s is %q, where you can reach no socket", agentVariable, socket).WithHint(startAgent)
	}
	return nil
}

// sshAttempts lists what ssh tries and does without, when it has an agent.
func sshAttempts(cmd *Command, req *resolve.Request) (attempts []report.Harmless) {
	if !cmd.SSHAgent {
		return nil
	}
	for _, home := range req.Homes {
		folder, err := filepath.EvalSymlinks(home + "/.ssh")
		if err != nil || slices.ContainsFunc(attempts, func(h report.Harmless) bool { return h.Glob == folder }) {
			continue
		}
		const updates = "ssh tries to note a known host's other keys, for --ssh-agent"
		attempts = append(attempts,
			report.Harmless{Op: plan.OpRead, Glob: folder, Why: "reads only: ssh looks for keys and settings, for --ssh-agent"},
			report.Harmless{Op: plan.OpWrite, Glob: folder + "/known_hosts.old", Why: updates},
			report.Harmless{Op: plan.OpWrite, Glob: folder + "/known_hosts.???????????", Why: updates},
		)
	}
	return attempts
}

// knownHostsCopies serves the clients that go by HOME. OpenSSH goes by the account's home.
func knownHostsCopies(req *resolve.Request) map[string]string {
	const maxSize = 16 << 20
	files := map[string]string{}
	for _, shown := range req.Shown {
		if resolve.Within(shown.Source, req.Writable) {
			continue // Another run could be swapping it for a link.
		}
		file, err := os.Open(shown.Source)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(file, maxSize)) // A host that is missing is refused by the client.
		file.Close()
		if len(text) > 0 {
			files[".ssh/"+filepath.Base(shown.Name)] += strings.TrimSuffix(string(text), "\n") + "\n"
		}
	}
	return files
}
