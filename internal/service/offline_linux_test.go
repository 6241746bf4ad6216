package service_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

// mockAddress is from a range for documentation. It counts as public, and is routed to the loopback.
const mockAddress = "192.0.2.10"

// offline runs a top-level test again in a network with no route out, in which
// hosts lead to mockAddress. The caller must return unless it reports true.
func offline(t *testing.T, hosts string) bool {
	t.Helper()
	if os.Getenv(offlineVar) != "" {
		return true
	}
	const prepare = `ip link set lo up && ip route add local ` + mockAddress + ` dev lo &&
		mount --bind "$1" /etc/hosts && mount --bind "$2" /etc/resolv.conf && shift 2 &&
		exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`
	m := newMachine(t)
	flags := []string{"--net", "--mount"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-current-user", "--keep-caps")
	}
	unshare := testenv.Tool(t, "unshare")
	if out, err := exec.Command(unshare, append(flags, "ip", "link", "set", "lo", "up")...).CombinedOutput(); err != nil {
		testenv.Missing(t, "namespace", "there is no network namespace: %v: %s", err, out)
	}
	cmd := exec.CommandContext(t.Context(), unshare, append(flags, "sh", "-c", prepare, "sh",
		m.write("hosts", "127.0.0.1 localhost\n"+mockAddress+" "+hosts+"\n"), m.write("resolv.conf", "nameserver 127.0.0.1\n"),
		must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), offlineVar+"=1", "CONFINE_TEST_BINARIES="+filepath.Dir(m.binary))
	out, err := cmd.CombinedOutput()
	quoted := bytes.ReplaceAll(append([]byte("\n"), out...), []byte("\n"), []byte("\n| "))
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) && !bytes.Contains(out, []byte("--- SKIP")) {
		t.Fatalf("%v%s", err, quoted)
	} else if bytes.Contains(out, []byte("--- SKIP")) {
		testenv.Skip(t, "some of it was skipped:%s", quoted)
	}
	return false
}
