package toolchain

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// The coding agents.
const (
	ClaudeCode Name = "claude-code"
	Codex      Name = "codex"
	GeminiCLI  Name = "gemini-cli"
)

// agent is what its preset's file cannot say of a coding agent.
type agent struct {
	program string
	// folder is where the agent keeps its state in a home.
	folder string
	// mover is the variable that moves the state, and below is where it then lies in the folder named.
	mover, below string
	// settings names a file in the state, and revise returns what it should hold in place of old.
	settings string
	revise   func(old string, to endpoint) string
	api      api
}

var agents = map[Name]agent{
	ClaudeCode: {
		program: "claude", folder: ".claude", mover: "CLAUDE_CONFIG_DIR",
		api: api{"api.anthropic.com", "ANTHROPIC_BASE_URL", []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}},
	},
	Codex: {
		program: "codex", folder: ".codex", mover: "CODEX_HOME",
		settings: "config.toml", revise: codexSettings,
		api: api{"api.openai.com", "OPENAI_BASE_URL", []string{"CODEX_API_KEY", "OPENAI_API_KEY"}},
	},
	GeminiCLI: {
		program: "gemini", folder: ".gemini", mover: "GEMINI_CLI_HOME", below: ".gemini",
		settings: "settings.json", revise: geminiSettings,
		api: api{"generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", []string{"GEMINI_API_KEY"}},
	},
}

const geminiDefaults = `{
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false}
}
`

// geminiSettings fills a new file. Unless the key is chosen there, Gemini CLI refuses a
// base URL, and in a terminal saves the key, which fails for a user with no account.
func geminiSettings(old string, to endpoint) string {
	if old == "" && to.key != "" {
		return "{\n" + `  "security": {"auth": {"selectedType": "gemini-api-key"}},` + geminiDefaults[1:]
	}
	return cmp.Or(old, geminiDefaults)
}

// IsAgent reports whether n is a coding agent. Its kit grants hosts and keys, so
// it is used only when it is named.
func (n Name) IsAgent() bool {
	_, found := agents[n]
	return found
}

// agent takes no grant from the state folder, which runs write.
func (s Site) agent(a agent, kit *Kit) {
	volta := s.existing(cmp.Or(os.Getenv("VOLTA_HOME"), s.home(".volta")))
	managed := []string{s.nvmDefault(), join(volta, "bin")}
	node := s.program("node", managed...)
	bin := s.program(a.program, append(managed, s.home(".local/bin"), s.home(".npm-global/bin"))...)
	kit.Values = map[string]string{"home": s.Home, "install": s.agentInstall(bin, a.program), "node": s.install(node, "node"), "volta": volta}
	kit.Bin = []string{bin, node}
	to := s.addAPI(a.api, kit)
	s.hideOwnState(a, kit)

	if s.Cache != "" {
		kit.Read = append(kit.Read, s.Cache) // It lies in a credential store.
		kit.set(a.mover, s.Cache)
	}
	switch {
	case a.settings == "":
	case s.Cache == "":
		kit.HomeFiles[a.folder+"/"+a.settings] = a.revise("", to)
	default:
		kit.Seed = func(state *os.Root) {
			rewrite(state, filepath.Join(a.below, a.settings), func(old string) string { return a.revise(old, to) })
		}
	}
}

// rewrite replaces a small regular file in state, or makes it. After a failure
// the agent has the settings that it had.
func rewrite(state *os.Root, name string, revise func(old string) string) {
	file, err := state.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		create(state, name, revise(""))
		return
	}
	old := readRegular(file, maxConfig)
	if old == nil || len(old) == maxConfig {
		return
	}
	if text := revise(string(old)); text != string(old) {
		next := name + "." + rand.Text()
		create(state, next, text)
		if info, err := state.Lstat(next); err != nil || info.Size() != int64(len(text)) || state.Rename(next, name) != nil {
			_ = state.Remove(next) // It may not have been made.
		}
	}
}

// agentInstall returns what the program in bin needs to read of itself.
func (s Site) agentInstall(bin, program string) string {
	real, err := filepath.EvalSymlinks(join(bin, program))
	if bin == "" || err != nil || !s.Paths.Unchanged(join(bin, program)) {
		return ""
	}
	// npm may put a package's native half beside it.
	if prefix, _, found := strings.Cut(real, "/node_modules/"); found {
		return prefix + "/node_modules"
	}
	return cmp.Or(s.install(bin, program), real)
}

// hideOwnState hides the settings and history that the agent has when it runs unconfined,
// as they often include a key. It names files alone: on landlock, the folders above a
// hidden folder cannot be listed, and agents and build tools list them all.
func (s Site) hideOwnState(a agent, kit *Kit) {
	asked := slices.Concat(s.Read, s.Write, []string{s.Root, s.Cache})
	for _, dir := range []string{s.home(a.folder), join(s.expandHome(os.Getenv(a.mover)), a.below)} {
		isDir := func(path string) bool { return sameName(path, dir) }
		if s.existing(dir) == "" || isDir(s.Home) || slices.ContainsFunc(asked, isDir) {
			continue
		}
		for _, name := range entries(dir) {
			path := filepath.Join(dir, name)
			info, err := os.Stat(path)
			isAsked := slices.ContainsFunc(asked, func(other string) bool { return sameName(other, path) })
			// Markdown files are instructions, which the agent looks for above the project.
			if err == nil && info.Mode().IsRegular() && s.Paths.Unchanged(path) && !isAsked && filepath.Ext(name) != ".md" {
				kit.Hide = append(kit.Hide, path)
			}
		}
	}
}
