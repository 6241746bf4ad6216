package engine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/confine/confine/internal/config/toolchain"
	"github.com/confine/confine/internal/core/gateway"
	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/secret"
	"github.com/confine/confine/internal/tree"
)

// readSecrets checks Secrets and AllowHTTP. It adds their hosts to cmd, and
// puts the placeholders wherever cmd would have given the run a value.
func (cmd *Command) readSecrets() *plan.Failure {
	if len(cmd.Secrets)+len(cmd.AllowHTTP) == 0 {
		return nil
	}
	flag := "--secret"
	if len(cmd.Secrets) == 0 {
		flag = "--allow-http"
	}
	policy, err := secret.Parse(cmd.Secrets, cmd.AllowHTTP, os.LookupEnv)
	switch {
	case err != nil:
		return plan.Fail(plan.Invalid, "%v", err)
	case runtime.GOOS != "linux":
		return plan.Fail(plan.Unavailable, "use %s: only the Linux backends can enforce it", flag).WithHint("drop it, and allow the host with --allow-host")
	case cmd.AllowNetwork:
		return plan.Fail(plan.Invalid, "use %s: with --allow-network, requests do not pass through confine", flag).
			WithHint("drop --allow-network, and name the other hosts with --allow-host")
	}
	if name := policy.FoundIn(slices.Concat(cmd.Args, os.Args)); name != "" {
		return secretInArguments(name)
	}
	cmd.inspection = policy
	cmd.AllowHosts = slices.Concat(cmd.AllowHosts, policy.Hosts)
	if checkTexts(cmd) == nil { // Otherwise it is refused, and masking would mend a bad pair.
		cmd.Env = policy.MaskEnv(cmd.Env)
	}
	cmd.HomeFiles = maps.Clone(cmd.HomeFiles)
	for name, content := range cmd.HomeFiles {
		cmd.HomeFiles[name] = policy.Mask(content)
	}
	return nil
}

func secretInArguments(name string) *plan.Failure {
	return plan.Fail(plan.Invalid, "use --secret %s: its value is on the command line, where the run could read it", name).
		WithHint(fmt.Sprintf("let the run expand the variable, as in sh -c '… $%s'", name))
}

// secretWarnings names the secrets that are too short to be told from other text.
func (cmd *Command) secretWarnings() (warnings []string) {
	if cmd.inspection == nil {
		return nil
	}
	for _, s := range cmd.inspection.Secrets {
		if len(s.Value) < secret.ShortValue {
			warnings = append(warnings, fmt.Sprintf("the secret %s is so short that its host's answers may hold it by chance, and be changed", s.Name))
		}
	}
	return warnings
}

// proxy is the one that serves a sandbox. The zero value is none.
type proxy struct{ process *secret.Process }

// openProxy starts a sandbox's proxy, if cmd needs one, and changes cmd's
// variables and home files so that clients trust it. It follows resolveCommand,
// and precedes the filling of the home. throwaway makes a folder for the sandbox.
func openProxy(ctx context.Context, cmd *Command, req *resolve.Request, throwaway func(why string) (string, error)) (proxy, *plan.Failure) {
	if cmd.inspection == nil {
		return proxy{}, nil
	}
	program, failure := proxyProgram(req)
	if failure != nil {
		return proxy{}, failure
	}
	trust := trustOf(cmd, req)
	roots, leftOut := rootsOf(trust, req)
	process, failure := secret.Start(ctx, program, secret.Setup{Policy: *cmd.inspection, Roots: roots, LeftOut: leftOut})
	if failure != nil {
		if ctx.Err() != nil {
			failure = canceled(ctx)
		}
		return proxy{}, failure
	}
	folder, err := throwaway(whyAuthorities)
	if err == nil {
		var files map[string]string
		files, cmd.Env, cmd.HomeFiles = trust.With(process.Authority+roots, folder)
		err = tree.WriteFiles(folder, files)
	}
	if err != nil {
		process.Close()
		return proxy{}, plan.Fail(plan.Setup, "write the run's authorities: %v", err).WithHint("point TMPDIR at a folder outside the root")
	}
	return proxy{process}, nil
}

const whyAuthorities = "the authorities that the run trusts, for --secret and --allow-http"

// explainProxy does to cmd and req what openProxy would, with folder for its throwaway one.
func explainProxy(cmd *Command, req *resolve.Request, folder string) *plan.Failure {
	_, failure := proxyProgram(req)
	_, cmd.Env, _ = trustOf(cmd, req).With("", folder)
	req.AddThrowaway(folder, whyAuthorities)
	return failure
}

func proxyProgram(req *resolve.Request) (string, *plan.Failure) {
	return secret.Program(func(path string) bool { return resolve.Within(path, req.Writable) })
}

func trustOf(cmd *Command, req *resolve.Request) toolchain.Trust {
	readable := func(path string) bool {
		real, err := filepath.EvalSymlinks(path)
		granted := !req.SystemReads || resolve.Within(real, req.Readable) || resolve.Within(real, req.Writable)
		return err == nil && filepath.IsAbs(path) && granted && !resolve.Restricted(real, req.Hidden)
	}
	return toolchain.Trust{Root: req.Root, Env: cmd.Env, HomeFiles: cmd.HomeFiles, Readable: readable}
}

// rootsOf returns the caller's authorities that no run with these grants can have changed, and a file that one can.
func rootsOf(trust toolchain.Trust, req *resolve.Request) (roots, leftOut string) {
	var writable []string
	for _, path := range req.Writable {
		writable = append(writable, path.Name)
	}
	derived := resolve.NewDerived(writable)
	roots = trust.Callers(func(path string) bool {
		if derived.Certifies(path) {
			return true
		}
		if _, err := os.Stat(path); err == nil && leftOut == "" {
			leftOut = path
		}
		return false
	})
	return roots, leftOut
}

// inspector is the gateway's hook, or nil.
func (p proxy) inspector() gateway.Inspector {
	if p.process == nil {
		return nil
	}
	return p.process
}

// close ends the proxy. It follows the end of the sandbox.
func (p proxy) close() (warnings []string) {
	if p.process != nil && p.process.Close() {
		return []string{"the proxy for --secret and --allow-http ended early, and from then on their hosts could not be reached"}
	}
	return nil
}
