package confine_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

// Landlock grants writing beneath a private /tmp, and a read-only mount does not close a FIFO.
func TestAFolderReadUnderAPrivateTmpKeepsItsFIFOsClosed(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	t.Setenv("TMPDIR", "/tmp")
	shown := testenv.TempDir(t)
	if err := errors.Join(os.WriteFile(shown+"/file", []byte("text"), 0o644), unix.Mkfifo(shown+"/fifo", 0o666)); err != nil {
		t.Fatal(err)
	}
	fifo, err := unix.Open(shown+"/fifo", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fifo)
	for _, writable := range []bool{false, true} {
		cmd := shell(t, confine.BackendNamespace, `cat "$1/file"; echo x 1<> "$1/fifo"`, shown)
		cmd.Policy = (confine.Policy{PrivateTmp: true, Read: []string{shown}})
		if writable {
			cmd.Policy.Write = []string{shown}
		}
		res := confine.Run(t.Context(), cmd)
		if n, _ := unix.Read(fifo, make([]byte, 8)); string(res.Stdout) != "text" || (n > 0) != writable {
			t.Errorf("writable %t: %s, %q, %d bytes arrived: %s", writable, res.Status, res.Stdout, n, res.Stderr)
		}
	}
}

func TestALaterRunFollowsTheCallersUmask(t *testing.T) {
	backend := needs.AnyBackend(t)
	if !confine.Available(t.Context()) {
		t.Errorf("%s works, and is not available", backend)
	}
	defer unix.Umask(unix.Umask(0o022))
	for want, mask := range map[string]int{"0022": 0o022, "0077": 0o077} {
		unix.Umask(mask)
		if res := confine.Run(t.Context(), shell(t, backend, "umask")); strings.TrimSpace(string(res.Stdout)) != want {
			t.Errorf("under %s the command has %q", want, res.Stdout)
		}
	}
}

func TestADeviceOpensOnlyWithItsGrant(t *testing.T) {
	needs.Backend(t, confine.BackendNamespace)
	device := testenv.TempDir(t) + "/zero"
	if err := unix.Mknod(device, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5))); err != nil {
		testenv.Skip(t, "only root can make a device: %v", err)
	}
	for _, granted := range []bool{false, true} {
		cmd := shell(t, confine.BackendNamespace, `echo x > "$1" && head -c 3 "$1"`, device)
		if granted {
			cmd.Policy.AllowDevices = []string{device}
		}
		if res := confine.Run(t.Context(), cmd); (len(res.Stdout) == 3) != granted || res.Denied == granted {
			t.Errorf("granted %t: %s, %q, %v: %s", granted, res.Status, res.Stdout, res.Denials, res.Stderr)
		}
	}
}
