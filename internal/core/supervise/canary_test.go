//go:build linux && (amd64 || arm64)

package supervise

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/core/plan"
)

func TestOnlyARefusedCanaryLetsARunBegin(t *testing.T) {
	for _, c := range []struct {
		errno                    unix.Errno
		byMount, written, passes bool
	}{
		{errno: unix.EROFS, byMount: true, passes: true},
		{errno: unix.EACCES, passes: true},
		{errno: unix.EACCES, byMount: true},
		{errno: unix.EROFS, written: true},
		{errno: unix.ENOSPC},
		{errno: unix.EMFILE},
		{errno: 0},
	} {
		var p plan.Plan
		p.Canary, p.CanaryByMount = filepath.Join(t.TempDir(), "canary"), c.byMount
		if c.written {
			if err := os.WriteFile(p.Canary, nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		failure := checkCanary(&p, c.errno)
		if (failure == nil) != c.passes || canaryIsThere(&p) {
			t.Errorf("%+v: got %v, or the file is left", c, failure)
		}
	}
}
