//go:build linux || darwin

package proof_test

import (
	"os"
	"testing"

	"github.com/confine/confine/proof"
)

func TestALinkInTheTargetGrantsNothing(t *testing.T) {
	target, outside := folder(t, files{"a": ""}), folder(t, files{"b": ""})
	if err := os.Symlink(outside, target+"/build"); err != nil {
		t.Fatal(err)
	}
	for _, grant := range []string{target + "/build", outside} {
		opts := proof.Options{Target: target}
		opts.Command.Policy.Write = []string{grant}
		result := prove(t, t.Context(), finding("sh", "echo > '"+outside+"/new'", nil), opts)
		if _, err := os.Stat(outside + "/new"); (err == nil) != (grant == outside) {
			t.Errorf("with %s: %v, %+v", grant, err, result)
		}
	}
}
