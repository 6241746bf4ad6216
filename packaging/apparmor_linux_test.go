package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

const (
	setting   = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	installed = "etc/apparmor.d/usr.bin.confine"
	shipped   = "usr/share/confine/apparmor/usr.bin.confine"
	parser    = "bin/apparmor_parser"
	// loaded is where the fake parser keeps what a kernel would hold.
	loaded = "loaded"
)

const fakeParser = `#!/bin/sh
[ "$1" != "$FAILING" ] && [ -f "$3" ] || exit 1
case $1 in
--replace) install "$3" "$DPKG_ROOT/loaded" ;;
--remove) rm "$DPKG_ROOT/loaded" ;;
esac
`

// A host is a fake root. The scripts' PATH is its bin alone, so they cannot find a real parser.
type host struct {
	t       *testing.T
	root    string
	profile string
	failing string // The parser's option that fails.
}

func newRestrictedHost(t *testing.T) *host {
	profile, err := os.ReadFile("deb/usr.bin.confine")
	if err != nil {
		t.Fatal(err)
	}
	h := &host{t: t, root: t.TempDir(), profile: string(profile)}
	h.write(setting, "1\n")
	h.write(shipped, h.profile)
	h.write(parser, fakeParser)
	h.write("etc/apparmor.d/other", "")
	for _, tool := range []string{"grep", "install", "rm"} {
		if err := os.Symlink(testenv.Tool(t, tool), filepath.Join(h.root, "bin", tool)); err != nil {
			t.Fatal(err)
		}
	}
	return h
}

func (h *host) write(name, text string) { write(h.t, filepath.Join(h.root, name), text) }

func (h *host) remove(name string) {
	if err := os.RemoveAll(filepath.Join(h.root, name)); err != nil {
		h.t.Fatal(err)
	}
}

// run runs a maintainer script, which must never fail.
func (h *host) run(script, action string) string {
	h.t.Helper()
	cmd := exec.Command("deb/"+script, action)
	cmd.Env = []string{"DPKG_ROOT=" + h.root, "PATH=" + filepath.Join(h.root, "bin"), "FAILING=" + h.failing}
	out, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s %s: %v: %s", script, action, err, out)
	}
	return string(out)
}

// expect checks a file's text, where none means that it does not exist.
func (h *host) expect(name, want string) {
	h.t.Helper()
	got, err := os.ReadFile(filepath.Join(h.root, name))
	if string(got) != want || want == "" && err == nil {
		h.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func TestTheProfileIsInstalledUpgradedAndRemoved(t *testing.T) {
	h := newRestrictedHost(t)
	h.run("postinst", "configure")
	h.expect(installed, h.profile)
	h.expect(loaded, h.profile)

	h.run("postrm", "upgrade")
	h.expect(loaded, h.profile)
	newer := h.profile + "# newer\n"
	h.write(shipped, newer)
	h.run("postinst", "configure")
	h.expect(loaded, newer)

	const cached = "var/cache/apparmor/0a1b.0/usr.bin.confine"
	h.write(cached, "compiled")
	h.remove(shipped)
	h.run("postrm", "remove")
	for _, name := range []string{installed, loaded, cached} {
		h.expect(name, "")
	}
	h.run("postrm", "purge")
}

func TestElsewhereNoProfileIsInstalled(t *testing.T) {
	for _, tc := range []struct {
		name   string
		change func(*host)
		says   string
	}{
		{"no restriction", func(h *host) { h.write(setting, "0\n") }, ""},
		{"no such setting", func(h *host) { h.remove("proc") }, ""},
		{"a container with no parser", func(h *host) { h.remove(parser) }, ""},
		{"AppArmor 3", func(h *host) { h.failing = "--skip-kernel-load" }, "cannot read the profile"},
		{"no folder for it", func(h *host) { h.remove("etc") }, "cannot write"},
		{"doctor's profile", func(h *host) { h.write("etc/apparmor.d/confine", `profile confine "/usr/bin/confine" {}`) }, "keeping your own"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			h := newRestrictedHost(t)
			tc.change(h)
			if out := h.run("postinst", "configure"); !strings.Contains(out, tc.says) || tc.says == "" && out != "" {
				t.Errorf("it says %q, want %q", out, tc.says)
			}
			h.expect(installed, "")
			h.expect(loaded, "")
			h.run("postrm", "purge")
		})
	}
}

func TestAKernelThatRefusesFailsNeitherScript(t *testing.T) {
	h := newRestrictedHost(t)
	h.failing = "--replace"
	if out := h.run("postinst", "configure"); !strings.Contains(out, "cannot be loaded") {
		t.Errorf("it says %q", out)
	}
	h.expect(installed, h.profile)
	h.failing = "--remove"
	h.run("postrm", "remove")
	h.expect(installed, "")
}

func TestAnAdministratorsProfileIsKept(t *testing.T) {
	h := newRestrictedHost(t)
	h.write(installed, "mine")
	h.write(loaded, "mine")
	h.run("postinst", "configure")
	h.run("postrm", "purge")
	h.expect(installed, "mine")
	h.expect(loaded, "mine")
}

func TestRemovalFromAnotherRootUnloadsNothing(t *testing.T) {
	h := newRestrictedHost(t)
	h.run("postinst", "configure")
	h.remove("proc")
	h.run("postrm", "remove")
	h.expect(installed, "")
	h.expect(loaded, h.profile)
}
