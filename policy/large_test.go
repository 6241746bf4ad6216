//go:build unix

package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/policy"
)

// Bytes allocated stand for the work done, as they do not depend on a quiet machine.
func TestLongListsTakeLinearWork(t *testing.T) {
	allocated := func(n int) uint64 {
		var hide, env strings.Builder
		for i := range n {
			fmt.Fprintf(&hide, `"/h/%d", "/h/0",`, i)
			fmt.Fprintf(&env, `"V%d=old", "V%[1]d=new",`, i)
		}
		path := filepath.Join(t.TempDir(), "p.toml")
		if err := os.WriteFile(path, fmt.Appendf(nil, "hide = [%s]\nenv = [%s]\n", &hide, &env), 0o644); err != nil {
			t.Fatal(err)
		}
		var cmd confine.Command
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := policy.Apply(&cmd, policy.File(path))
		runtime.ReadMemStats(&after)
		if err != nil || len(cmd.Policy.Hide) != n || len(cmd.Env) != n || cmd.Env[0] != "V0=new" {
			t.Fatalf("%v: %d paths and %d variables, want %d of each", err, len(cmd.Policy.Hide), len(cmd.Env), n)
		}
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(1000), allocated(8000); large > 24*small {
		t.Errorf("8 times the entries took %d times the work", large/small)
	}
}
