//go:build unix

package suggest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/policy"
)

// load returns what the suggestion for denials, given as target and hint, allows.
func load(t *testing.T, home string, denials ...[2]string) confine.Command {
	t.Helper()
	var result confine.Result
	for _, denial := range denials {
		result.Denials = append(result.Denials, confine.Denial{Op: confine.OpWrite, Target: denial[0], Hint: denial[1]})
	}
	text := Policy(result, []string{home + "/.ssh", home + "/.config/gcloud"})
	path := filepath.Join(t.TempDir(), "p.toml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	var cmd confine.Command
	if err := policy.Apply(&cmd, policy.File(path)); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	cmd.Policy.PolicyFiles = nil
	return cmd
}

func TestTheSmallestPolicy(t *testing.T) {
	got := load(t, "/nowhere",
		[2]string{"/srv/a/b/c", "--write /srv/a/b"},
		[2]string{"/srv/a/x", "--read /srv/a/x"},
		[2]string{"/srv/a/d", "--write /srv/a"},
		[2]string{"/srv/ab", "--read /srv/ab"},
		[2]string{`/srv/it's "b"\`, `--write '/srv/it'\''s "b"\'`},
		[2]string{"example.org:8443", "--allow-host example.org:8443"},
		[2]string{"a.test:443/a (GET)", "--allow-http 'GET a.test:443/a'"},
		[2]string{"127.0.0.1:5432", "--allow-port 5432"},
		[2]string{"/tmp/x", "--private-tmp"},
		[2]string{"maxProcs", "--max-procs 100"},
	)
	want := confine.Command{
		Policy: confine.Policy{Write: []string{"/srv/a", `/srv/it's "b"\`}, Read: []string{"/srv/ab"},
			AllowHTTP: []string{"GET a.test:443/a"}, AllowHosts: []string{"example.org:8443"}, AllowPorts: []int{5432}, PrivateTmp: true},
		Limits: confine.Limits{MaxProcs: 100},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhatIsNeverProposed(t *testing.T) {
	dir := testenv.TempDir(t)
	home := dir + "/home"
	t.Setenv("HOME", home)
	if err := os.MkdirAll(home+"/.ssh", 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(home+"/.ssh", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, denial := range [][2]string{
		{home + "/.ssh/id", "--read " + home + "/.ssh"},
		{dir + "/link/id", "--read " + dir + "/link"},
		{home + "/.config/x", "--write " + home + "/.config"},
		{home + "/x", "--write " + home},
		{home + "/x", "--write " + home + "/a/.."},
		{dir + "/x", "--write " + dir},
		{"/x", "--write /"},
		{home + "/.bashrc", "--write " + home + "/.bashrc"},
		{home + "/.local/x", "--write " + home + "/.local"},
		{dir + "/earlier-home/.gitconfig", "--write " + dir + "/earlier-home/.gitconfig"},
		{"/usr/local/bin/x", "--write /usr/local/bin"},
		{"/srv/\ufffd/x", "--write '/srv/\ufffd'"},
		{"127.0.0.1:80", "--allow-network"},
		{"/home/other/x", "--write /home/other"},
		{dir + "/earlier-home/.ssh/id", "--read " + dir + "/earlier-home/.ssh/id"},
		{"/home/other/.cargo/credentials", "--read /home/other/.cargo/credentials"},
		{"/home/other/.config/x", "--write /home/other/.config"},
		{"/proc/sys/x", "--write /proc/sys/x"},
		{"/srv/x", "--write /opt"},
		{"x", "--write ~"},
		{"/srv/x", "--write /srv --read /etc"},
		{"/srv/x\nallow-network = true", ""},
		{"/srv/\x1b/x", "--write '/srv/\x1b'"},
		{"/srv/x", "--policy /srv/x"},
		{"x", "--env TOKEN"},
		{"x", "--backend disabled"},
		{"x", "--allow-host '*.org'"},
		{"x", "--allow-port 0"},
		{"a.test:443/a (GET)", "--allow-http 'GET a.test:443/b'"},
		{"a.test:443/** (GET)", "--allow-http 'GET a.test:443/**'"},
		{"169.254.0.1:80/a (GET)", "--allow-http 'GET 169.254.0.1:80/a'"},
		{"x", "--secret TOKEN@a.test"},
		{"x", "--max-procs -1"},
		{"x", "--allow-host 169.254.0.1:80"},
		{"/run/made-up/docker.sock", "--allow-socket /run/made-up/docker.sock"},
		{dir + "/ssh-x/agent.1", "--allow-socket " + dir + "/ssh-x/agent.1"},
	} {
		if diff := cmp.Diff(confine.Command{}, load(t, home, denial)); diff != "" {
			t.Errorf("%q: %s", denial, diff)
		}
	}
	for _, folder := range []string{home + "/data", home + "/.cache", "/home/other/app/.cache", "/srv/.sshots"} {
		if got := load(t, home, [2]string{folder + "/x", "--write " + folder}); len(got.Policy.Write) != 1 {
			t.Errorf("%s was not proposed", folder)
		}
	}
}
