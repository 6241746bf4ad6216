//go:build linux && full

package agents

import (
	"bytes"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

const isolatedVar = "CONFINE_TEST_ISOLATED"

// isolation also covers the settings that an agent would find on the host without a HOME.
const isolation = `set -e
ip link set lo up
for dir in /etc/claude-code /etc/codex /etc/gemini-cli ~root/.claude ~root/.codex ~root/.gemini; do
	[ ! -d "$dir" ] || mount -t tmpfs none "$dir"
done
"$@" # As the first process, the shell reaps orphans.
exit`

// isolated reports whether the test has no network but a loopback. If not, it
// runs the test again where that is so, and the caller must return.
func isolated(t *testing.T, binary string) bool {
	t.Helper()
	if os.Getenv(isolatedVar) != "" {
		interfaces, err := net.Interfaces()
		must(t, err)
		for _, link := range interfaces {
			if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
				t.Fatalf("%s may lead out", link.Name)
			}
		}
		return true
	}
	if os.Geteuid() != 0 {
		testenv.Skip(t, "only root can cut the agents off from the network")
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "unshare"), "--net", "--pid", "--kill-child", "--mount-proc", "sh", "-c", isolation, "sh",
		self, "-test.v", "-test.run="+flag.Lookup("test.run").Value.String())
	cmd.Env = append(os.Environ(), isolatedVar+"=1", "CONFINE_TEST_BINARIES="+filepath.Dir(binary))
	out, err := cmd.CombinedOutput()
	t.Logf("isolated:\n| %s", bytes.ReplaceAll(out, []byte("\n"), []byte("\n| ")))
	must(t, err)
	if bytes.Contains(out, []byte("--- SKIP")) {
		testenv.Skip(t, "some of the isolated tests were skipped")
	}
	return false
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
