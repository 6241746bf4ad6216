package toolchain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/confine/confine/internal/text"
)

const codexDefaults = `# Codex's own sandbox cannot start inside confine.
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
# The shared server needs /tmp, and a copy of Codex for each project.
daemon_auto_start = false
# Their catalogue is fetched from GitHub at each start.
plugins = false
`

// The starts of the two lines of config.toml that confine keeps up to date.
const (
	codexChoice   = `model_provider = "confine"`
	codexProvider = `model_providers.confine = `
)

// codexSettings makes the caller's key and server the provider in config.toml.
// Codex's built-in one takes neither from a variable when it runs in a terminal,
// and uses a WebSocket, which a secret's host is refused.
func codexSettings(old string, to endpoint) string {
	old = string(text.Decode([]byte(old))) // A byte order mark cannot follow the two lines.
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(cmp.Or(old, codexDefaults))), func(line string) bool {
		return strings.HasPrefix(line, codexChoice) || strings.HasPrefix(line, codexProvider)
	})
	rest := strings.Join(lines, "")
	if to.key == "" || choosesProvider(rest) {
		return rest
	}
	return fmt.Sprintf("%s\n%s{ name = \"OpenAI\", base_url = %q, env_key = %q }\n%s",
		codexChoice, codexProvider, cmp.Or(to.baseURL, "https://api.openai.com/v1"), to.key, rest)
}

// choosesProvider reports whether model_provider is set above the first table.
// A run wrote the text, so no parser that recurses is given it.
func choosesProvider(config string) bool {
	table := regexp.MustCompile(`(?m)^[ \t]*\[\[?[^\[\],\n]+\]\]?[ \t\r]*(#.*)?$`)
	return regexp.MustCompile(`(?m)^[ \t]*["']?model_provider["']?[ \t]*=`).MatchString(table.Split(config, 2)[0])
}
