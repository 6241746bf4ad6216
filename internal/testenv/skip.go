// Package testenv gives tests what they need from the host: honest skips,
// tools, a second run as an ordinary user, and the confine binary. It does not
// import confine, so that every package's tests can use it; package needs asks
// for a working backend.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// RequireVar names the variable that lists, with commas, what must not be
// skipped: backends and tools by name, and "tools" for every tool.
const RequireVar = "CONFINE_REQUIRE"

// skipsVar names a file that collects the skips, which go test hides without -v.
const skipsVar = "CONFINE_SKIPS"

// Required reports whether RequireVar lists name.
func Required(name string) bool {
	listed := strings.FieldsFunc(os.Getenv(RequireVar), func(r rune) bool { return r == ',' || r == ' ' })
	return slices.Contains(listed, name)
}

// Skip skips the test in words that nobody can take for a pass.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	why := fmt.Sprintf(format, args...)
	if err := listSkip(t.Name(), why); err != nil {
		t.Errorf("%s: %v", skipsVar, err)
	}
	t.Skipf("SKIPPED, NOT PASSED: %s", why)
}

// Long skips the test unless [Full] is set. why says what makes it long.
func Long(t testing.TB, why string) {
	t.Helper()
	if !Full {
		Skip(t, "%s, so it runs only with -tags full", why)
	}
}

func listSkip(test, why string) error {
	path := os.Getenv(skipsVar)
	if path == "" {
		return nil
	}
	list, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(list, "SKIPPED, NOT PASSED: %s as uid %d: %s\n", test, os.Geteuid(), why)
	return errors.Join(err, list.Close())
}

// Missing skips the test because the host lacks name, or fails it if
// RequireVar lists name.
func Missing(t testing.TB, name, format string, args ...any) {
	t.Helper()
	why := fmt.Sprintf(format, args...)
	if Required(name) {
		t.Fatalf("%s is required by %s: %s", name, RequireVar, why)
	}
	Skip(t, "%s", why)
}

// Tool returns the path of a program on PATH, which the test cannot do without.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		if Required("tools") {
			name = "tools"
		}
		Missing(t, name, "%v", err)
	}
	return path
}
