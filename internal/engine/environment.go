package engine

import (
	"strings"

	"github.com/confine/confine/internal/core/environ"
)

// environment builds the command's, and fills in the variables for programs that ignore HOME and TMPDIR.
func environment(root, home string, pairs []string) []string {
	env := environ.Build(root, home, pairs)
	values := map[string]string{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	filled := map[string]string{
		"TMUX_TMPDIR":       values["TMPDIR"],
		"JAVA_TOOL_OPTIONS": javaOption("-Duser.home="+values["HOME"]) + " " + javaOption("-Djava.io.tmpdir="+values["TMPDIR"]),
	}
	for i, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		text, known := filled[name]
		if rest, wanted := strings.CutPrefix(value, environ.FromScratch); wanted && known {
			env[i] = name + "=" + text + rest
		}
	}
	return env
}

// javaOption quotes an option for the JVM, which knows quotes and no backslash.
func javaOption(option string) string {
	if !strings.ContainsAny(option, " \t\n\v\f\r'\"") {
		return option
	}
	return "'" + strings.ReplaceAll(option, "'", `'"'"'`) + "'"
}
