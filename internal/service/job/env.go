package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/config/toolchain"
)

// maxEnv is well within what a kernel lets a program start with.
const maxEnv = 64 << 10

// Env holds a request's variables. They go to the command alone, and never
// through the parser of --env, which would look a bare name up in this process.
type Env map[string]string

func (e Env) check() error {
	size := 0
	for name, value := range e {
		size += len(name) + len(value) + len("=\x00")
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			return fmt.Errorf("env: %.100q is not a variable's name", name)
		case strings.ContainsRune(value, 0):
			return fmt.Errorf("env: the value of %.100q holds a NUL byte", name)
		case size > maxEnv:
			return errors.New("env: the variables are larger than the limit of 64 KiB")
		}
	}
	return nil
}

// under returns the ceiling's variables, and those of e that the operator leaves open.
func (e Env) under(ceiling confine.Command) (pairs, warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if isOperators(ceiling, name, e[name]) {
			warnings = append(warnings, fmt.Sprintf("env: %s is ignored, as the operator's flags set it", name))
		} else {
			pairs = append(pairs, name+"="+e[name])
		}
	}
	return append(pairs, ceiling.Env...), warnings
}

func isOperators(ceiling confine.Command, name, value string) bool {
	policy := ceiling.Policy
	names := func(separator string) func(string) bool {
		return func(text string) bool { return strings.HasPrefix(text, name+separator) }
	}
	return slices.ContainsFunc(ceiling.Env, names("=")) || slices.ContainsFunc(policy.Secrets, names("@")) ||
		policy.Scratch && (name == "HOME" || name == "TMPDIR") ||
		policy.SSHAgent && name == "SSH_AUTH_SOCK" ||
		// This process would read the file that it names, and the proxy might trust it.
		len(policy.Secrets)+len(policy.AllowHTTP) > 0 && toolchain.NamesAuthorities(name, value)
}
