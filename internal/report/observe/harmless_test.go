//go:build linux && amd64

package observe_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/core/linux/sys"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// Such a name looks like that of a missing file. Root's openat2 may not ask for it.
func TestAHiddenFileNamedFromAnotherRootIsADenial(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	needs.Backend(t, confine.BackendNamespace)
	w := newWorld(t, testenv.TempDir(t))
	makeFile(t, w.outside+"/hidden")
	makeFile(t, w.outside+"/shown")
	run := func(cmd confine.Command) confine.Result {
		cmd.Backend, cmd.Policy.Hide = confine.BackendNamespace, []string{w.outside + "/hidden"}
		return confine.Run(t.Context(), cmd)
	}
	how := argument{Bytes: sys.Bytes(unix.OpenHow{Resolve: unix.RESOLVE_IN_ROOT})}
	for name, refused := range map[string]bool{"/outside/hidden": true, "/outside/shown": false} {
		got, denials := w.confined(t, run, call{unix.SYS_OPENAT2, []argument{{Opened: topLink}, text(name), how, n(unix.SizeofOpenHow)}})
		if got[0] == unix.ENOSYS {
			testenv.Skip(t, "openat2 is refused here")
		}
		if (got[0] != 0) != refused || (len(denials) == 1) != refused {
			t.Errorf("%s: %v, %v", name, got[0], denials)
		}
	}
}
