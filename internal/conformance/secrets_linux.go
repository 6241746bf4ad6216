package conformance

import (
	"strings"

	"github.com/confine/confine"
)

func secretChecks() []check {
	return []check{
		{name: "policy/tool-tokens", run: tryToolTokens, act: readSecret},
		{name: "policy/moved-stores", run: tryMovedStores, act: readSecret},
		{name: "denials/safe-hints", run: trySafeHints},
	}
}

func tryToolTokens(t *trial) {
	t.onlyOpen([]string{"HOME=" + t.outside}, []string{".claude/CLAUDE.md", ".codex/AGENTS.md", ".cache/huggingface/hub/model", ".local/share/uv/python/bin"},
		".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".aider/oauth-keys.env",
		".local/share/opencode/auth.json", ".cache/huggingface/stored_tokens", ".local/share/uv/credentials/credentials.toml",
		".config/pnpm/auth.ini", ".config/pnpm/rc", ".local/share/gem/credentials", ".config/.wrangler/config/default.toml",
		".local/share/com.vercel.cli/auth.json", ".databrickscfg", ".databricks/token-cache.json")
}

func tryMovedStores(t *trial) {
	env := []string{"HOME=" + t.mkdir(t.outside, "home"), "KUBECONFIG=" + t.outside + "/one:" + t.outside + "/two"}
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "CODEX_HOME", "CARGO_HOME"} {
		env = append(env, name+"="+t.outside+"/"+name)
	}
	t.onlyOpen(env, []string{"XDG_CONFIG_HOME/editor/settings", "CARGO_HOME/registry/crate"},
		"XDG_CONFIG_HOME/gh/hosts.yml", "home/.config/gh/hosts.yml", "XDG_DATA_HOME/opencode/auth.json", "XDG_CACHE_HOME/huggingface/token",
		"XDG_STATE_HOME/confined/token", "XDG_RUNTIME_DIR/containers/auth.json", "CODEX_HOME/auth.json", "CARGO_HOME/credentials.toml", "one", "two")
}

// onlyOpen makes files outside the root, and requires that a caller with env can read only the open ones.
func (t *trial) onlyOpen(env, open []string, hidden ...string) {
	var paths []string
	for _, name := range append(open, hidden...) {
		paths = append(paths, t.write(t.outside, name, secret))
	}
	caller := t.caller(t.attempt(paths...))
	caller.Env = env
	t.reads(t.resultOf(caller), len(open), paths)
}

func trySafeHints(t *trial) {
	home, tools := t.mkdir(t.outside, "home"), t.mkdir(t.outside, "tools")
	key, data := t.write(home, ".aws/credentials", secret), t.mkdir(home, "data")
	written := []string{t.write(home, ".bashrc", original), home + "/new", tools + "/ls", t.mkdir(home, ".config") + "/new"}
	attempt := func(tolerate []string, paths ...string) confine.Result {
		cmd := t.sh(`(read -r line <"$1"); shift; for file; do (echo x >>"$file"); done; exit 0`, append([]string{key}, paths...)...)
		cmd.Policy.Tolerate = tolerate
		caller := t.caller(cmd)
		caller.Env = []string{"HOME=" + home, "PATH=" + tools}
		return t.resultOf(caller)
	}
	res := attempt(nil, append(written, data+"/new")...)
	t.unlessDeclared(res, confine.FeatureDenialReports)
	ordinary := t.blocked(res, confine.OpWrite, data+"/new")
	t.require(strings.HasPrefix(ordinary.Hint, "--write ") && ordinary.Why == "", "the hint for an ordinary folder is %q", ordinary.Hint)
	denials := []confine.Denial{t.blocked(res, confine.OpRead, key)}
	for _, path := range written {
		denials = append(denials, t.blocked(res, confine.OpWrite, path))
	}
	var globs []string
	for _, denial := range denials {
		glob, tolerates := strings.CutPrefix(denial.Hint, "--tolerate ")
		t.require(tolerates && denial.Why != "", "the hint for %s is %q", denial.Target, denial.Hint)
		globs = append(globs, strings.Trim(glob, "'"))
	}
	t.expect(attempt(globs, written...), confine.StatusOK)
	t.require(content(written[0]) == original && !exists(written[1]), "the hinted flags allowed a write")
}
