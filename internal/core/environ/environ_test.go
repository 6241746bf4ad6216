package environ

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyTheBaseAndTheGivenPairsGetIn(t *testing.T) {
	t.Setenv("SECRET", "dummy")
	t.Setenv("HOME", "/callers")
	env := Build("/root", "/home", []string{"A=1", "PATH=/given", "A=2=3"})
	env = slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "LANG=C") })
	if want := []string{"PATH=/given", "ROOT=/root", "HOME=/home", "TMPDIR=/home", "A=2=3"}; !slices.Equal(env, want) {
		t.Errorf("got %q, want %q", env, want)
	}
}
