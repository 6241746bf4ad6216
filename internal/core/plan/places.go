package plan

import (
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Account is what decides where a user's files lie.
type Account struct {
	Homes  []string
	UID    int
	Getenv func(string) string
}

// moves lists the folders that a variable moves, with all that is in them.
var moves = []struct{ folder, variable, below string }{
	{"~/.config", "XDG_CONFIG_HOME", ""},
	{"~/.local/share", "XDG_DATA_HOME", ""},
	{"~/.local/state", "XDG_STATE_HOME", ""},
	{"~/.cache", "XDG_CACHE_HOME", ""},
	{"/run/user/$UID", "XDG_RUNTIME_DIR", ""},
	{"~/.cache/huggingface", "HF_HOME", ""},
	{"~/.cargo", "CARGO_HOME", ""},
	{"~/.claude", "CLAUDE_CONFIG_DIR", ""},
	{"~/.codex", "CODEX_HOME", ""},
	{"~/.composer", "COMPOSER_HOME", ""},
	{"~/.config/pnpm", "PNPM_CONFIG_HOME", ""},
	{"~/.config/pypoetry", "POETRY_CONFIG_DIR", ""},
	{"~/.docker", "DOCKER_CONFIG", ""},
	{"~/.gemini", "GEMINI_CLI_HOME", "/.gemini"},
	{"~/.gradle", "GRADLE_USER_HOME", ""},
	{"~/.pulumi", "PULUMI_HOME", ""},
	{"~/.rustup", "RUSTUP_HOME", ""},
}

// Expand yields each place where one of patterns may lie. A pattern starts with
// ~ for each home, with $NAME for each path in that variable, or with a slash.
// A folder that a variable has moved is yielded in both places, as the old one
// may still be in use. A place is relative if its variable is.
func (a Account) Expand(patterns []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, pattern := range patterns {
			for _, place := range a.places(pattern) {
				if !yield(place) {
					return
				}
			}
		}
	}
}

func (a Account) places(pattern string) (places []string) {
	switch pattern[0] {
	case '$':
		variable, rest, _ := strings.Cut(pattern[1:], "/")
		return a.below(variable, rest)
	case '~':
		for _, home := range a.Homes {
			places = append(places, strings.TrimSuffix(home, "/")+pattern[1:])
		}
	default:
		places = []string{strings.Replace(pattern, "$UID", strconv.Itoa(a.UID), 1)}
	}
	for _, move := range moves {
		if Within(pattern, move.folder) {
			places = append(places, a.below(move.variable, move.below+pattern[len(move.folder):])...)
		}
	}
	return places
}

// below returns rest in each folder that variable names.
func (a Account) below(variable, rest string) (places []string) {
	value := a.Getenv(variable)
	values := []string{value}
	if variable == "KUBECONFIG" || variable == "PATH" {
		values = strings.Split(value, ":")
	}
	for _, value := range values {
		if strings.HasPrefix(value, "~/") && len(a.Homes) > 0 { // Several tools expand it themselves.
			value = a.Homes[0] + value[1:]
		}
		// A variable that names a whole home does not make all of it one tool's.
		place := path.Join(value, rest)
		if value != "" && !slices.ContainsFunc(a.Homes, func(home string) bool { return Within(home, place) }) {
			places = append(places, place)
		}
	}
	return places
}
