//go:build unix

package backend

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/resolve"
	"github.com/confine/confine/internal/testenv"
)

func TestLandlockNamesWhatItCannotEnforce(t *testing.T) {
	root, home := testenv.TempDir(t), testenv.TempDir(t)
	hook, store := root+"/.git/hooks/pre-commit", root+"/kc"
	err := errors.Join(os.MkdirAll(root+"/.git/hooks", 0o755),
		os.WriteFile(hook, nil, 0o644), os.WriteFile(root+"/.git/config", nil, 0o644), os.WriteFile(store, nil, 0o644))
	if err != nil {
		t.Fatal(err)
	}
	expect := func(spec resolve.Spec, want string) {
		t.Helper()
		spec.Root, spec.Homes, spec.Observe = root, []string{home}, true
		req, failure := resolve.Resolve(spec)
		if failure == nil {
			failure = needsNamespaces(req, Host{})
		}
		if (failure == nil) != (want == "") || failure != nil && !strings.Contains(failure.Message, want) {
			t.Errorf("got %+v, want %q", failure, want)
		}
	}
	expect(resolve.Spec{Protect: []string{hook}}, "hooks/pre-commit")
	t.Setenv("KUBECONFIG", store)
	expect(resolve.Spec{}, "--read")
	expect(resolve.Spec{Read: []string{store}}, "")
}
