package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/confine/confine/internal/core/resolve"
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
	// settings holds the files that a new state folder starts with.
	settings map[string]string
	api      api
}

var agents = map[Name]agent{
	ClaudeCode: {
		program: "claude", folder: ".claude", mover: "CLAUDE_CONFIG_DIR",
		api: api{"api.anthropic.com", "ANTHROPIC_BASE_URL", []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}},
	},
	Codex: {
		program: "codex", folder: ".codex", mover: "CODEX_HOME",
		settings: map[string]string{"config.toml": codexSettings},
		api:      api{"api.openai.com", "OPENAI_BASE_URL", []string{"OPENAI_API_KEY", "CODEX_API_KEY"}},
	},
	GeminiCLI: {
		program: "gemini", folder: ".gemini", mover: "GEMINI_CLI_HOME", below: ".gemini",
		settings: map[string]string{"settings.json": geminiSettings},
		api:      api{"generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", []string{"GEMINI_API_KEY"}},
	},
}

const codexSettings = `# Codex's own sandbox cannot start inside confine.
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[analytics]
enabled = false
`

const geminiSettings = `{
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false}
}
`

// IsAgent reports whether n is a coding agent. Its kit grants hosts and keys, so
// it is used only when it is named.
func (n Name) IsAgent() bool {
	_, found := agents[n]
	return found
}

// agent reads nothing from the state folder, which runs write.
func (s Site) agent(a agent, kit *Kit) {
	volta := s.existing(cmp.Or(os.Getenv("VOLTA_HOME"), s.home(".volta")))
	managed := []string{s.nvmDefault(), join(volta, "bin")}
	node := s.program("node", managed...)
	bin := s.program(a.program, append(managed, s.home(".local/bin"), s.home(".npm-global/bin"))...)
	install := s.agentInstall(bin, a.program)
	kit.Values = map[string]string{"install": install, "node": s.install(node, "node"), "volta": volta}
	kit.Bin = []string{bin, node}
	s.addAPI(a.api, kit)
	s.hideOwnState(a, kit, install, bin)

	if s.Cache == "" {
		for name, content := range a.settings {
			kit.HomeFiles[a.folder+"/"+name] = content
		}
		return
	}
	kit.Read = append(kit.Read, s.Cache) // It lies in a credential store.
	kit.set(a.mover, s.Cache)
	kit.Seed = func(state *os.Root) {
		for name, content := range a.settings {
			create(state, filepath.Join(a.below, name), content)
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

// hideOwnState hides the folders that the agent has when it runs unconfined. They
// hold every project's transcripts, and settings that often include a key.
func (s Site) hideOwnState(a agent, kit *Kit, needed ...string) {
	var kept []string
	for _, path := range slices.Concat(needed, s.Read, s.Write, []string{s.Root, s.Cache}) {
		if real, err := filepath.EvalSymlinks(path); err == nil && path != "" {
			kept = append(kept, real)
		}
	}
	for _, dir := range []string{s.home(a.folder), join(s.expandHome(os.Getenv(a.mover)), a.below)} {
		real, err := filepath.EvalSymlinks(dir)
		if err != nil || s.existing(dir) == "" || holdsHome(real) {
			continue
		}
		// An agent looks for a project's settings in every folder above it, the home included.
		kit.Tolerate = append(kit.Tolerate, real)
		kit.Hide = append(kit.Hide, allBut(real, kept)...)
	}
}

func holdsHome(dir string) bool {
	return slices.ContainsFunc(resolve.Homes(), func(home string) bool {
		real, err := filepath.EvalSymlinks(home)
		return err == nil && Within(real, dir)
	})
}

// allBut returns the fewest paths that cover dir and leave out what is kept.
func allBut(dir string, kept []string) (paths []string) {
	if !slices.ContainsFunc(kept, func(path string) bool { return Within(path, dir) }) {
		return []string{dir}
	}
	if slices.Contains(kept, dir) {
		return nil
	}
	list, _ := os.ReadDir(dir) // The run cannot list it either.
	for _, entry := range list {
		if entry.IsDir() || entry.Type().IsRegular() {
			paths = append(paths, allBut(filepath.Join(dir, entry.Name()), kept)...)
		}
	}
	return paths
}
