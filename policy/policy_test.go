//go:build unix

package policy_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/policy"
)

// newHome makes the working folder hold a made-up home and a root, and returns it.
func newHome(t *testing.T) string {
	dir := testenv.TempDir(t)
	t.Chdir(dir)
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); name != "TMPDIR" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", dir+"/home")
	write(t, "home/.keep", "")
	write(t, "root/.keep", "")
	return dir
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		t.Fatal(err)
	}
}

func link(t *testing.T, path, target string) {
	t.Helper()
	if err := os.Symlink(target, path); err != nil {
		t.Fatal(err)
	}
}

func apply(t *testing.T, cmd confine.Command, sources ...policy.Source) confine.Command {
	t.Helper()
	if err := policy.Apply(&cmd, sources...); err != nil {
		t.Fatal(err)
	}
	return cmd
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	dir := newHome(t)
	const clean = "write = [\"out\"]\nhide = [\"HOME/x\"]\nmax-memory = \"1GiB\"\ntimeout = \"90s\"\nallow-port = [8080]\nenv = [\"A=1\"]\nstrict = true\n"
	want := confine.Command{
		Env: []string{"A=1"},
		Policy: confine.Policy{Write: []string{dir + "/conf/out"}, Hide: []string{dir + "/home/x"}, AllowPorts: []int{8080},
			Strict: true, PolicyFiles: []string{dir + "/conf/p.toml"}},
		Limits: confine.Limits{MaxMemory: 1 << 30, Timeout: 90 * time.Second},
	}
	plain := strings.ReplaceAll(clean, "HOME", dir+"/home")
	wide := []byte("\xff\xfe")
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":        plain,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16":       string(wide),
		"loose":        "version = 1\nwrite = './out/'\nhide = '~/x' # mine\nmax-memory = '1 gb'\ntimeout = 90\nallow-port = '8080'\nstrict = 'yes'\nenv = {A = 1}",
		"table":        "write = 'out'\nhide = '../home/x'\nmax-memory = 1_073_741_824\ntimeout = 90.0\nallow-port = 8080\nstrict = true\n[env]\nA = '1'",
	} {
		write(t, "conf/p.toml", text)
		if diff := cmp.Diff(want, apply(t, confine.Command{}, policy.File("conf/p.toml"))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestABadFileNamesItsFault(t *testing.T) {
	newHome(t)
	for text, want := range map[string]string{
		"\n\nmax_memory = 1":              `p.toml:3: unknown key "max_memory" (did you mean "max-memory"?)`,
		"network = true":                  `(did you mean "allow-network"?)`,
		"wirte = 'a'":                     `(did you mean "write"?)`,
		"allow-port = [\n1,\n0,\n]":       `p.toml:3: allow-port: "0" is not a port`,
		"timeout = 1\ntimeout = 2":        "p.toml:2: timeout is already set on line 1",
		"timeout = [1]":                   "takes one value",
		"write = true":                    "want a string",
		"write = ''":                      "the value is empty",
		"hide = '$HOME/secret'":           "variables are not expanded",
		"hide = '~other/secret'":          "only ~ and ~/",
		"[limits]\ntimeout = 1":           "p.toml:1: unknown table [limits]",
		"new-key = 1\nversion = 2":        `p.toml:2: version "2"`,
		"strict = true\nmax-memory = 1gb": "p.toml:2: not valid TOML",
		"strict = true\nwrite = ['a',":    "p.toml:2: not valid TOML",
		"strict\u00a0= true":              "no-break space",
		"write = “out”":                   "curly quotes",
		"overlay = 'o'":                   `only "confine run"`,
		"policy = 'missing.toml'":         "p.toml:1: policy: read",
		strings.Repeat("#", 1<<20+1):      "larger than 1 MiB",
	} {
		write(t, "p.toml", text)
		cmd := confine.Command{Root: "root"}
		if err := policy.Apply(&cmd, policy.File("p.toml")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
		if diff := cmp.Diff(confine.Command{Root: "root"}, cmd); diff != "" {
			t.Errorf("%.40q changed the command: %s", text, diff)
		}
	}
}

func TestPrecedence(t *testing.T) {
	dir := newHome(t)
	write(t, "a.toml", "policy = 'b.toml'\nmax-procs = 1\ntimeout = 1\nenv = ['A=a', 'OWN=a']\nallow-host = 'a.example'\nprivate-tmp = false")
	write(t, "b.toml", "policy = 'a.toml'\nmax-procs = 2\nmax-file-size = 2\nenv = 'A=b'\nallow-host = 'b.example'")
	got := apply(t, confine.Command{
		Root: "root", Env: []string{"OWN=own"},
		Policy: confine.Policy{AllowHosts: []string{"own.example"}, PrivateTmp: true},
		Limits: confine.Limits{Timeout: time.Hour},
	}, policy.File("a.toml"), policy.Project())
	for _, diff := range []string{
		cmp.Diff(confine.Limits{Timeout: time.Hour, MaxProcs: 1, MaxFileSize: 2}, got.Limits),
		cmp.Diff([]string{"A=a", "OWN=own"}, slices.DeleteFunc(got.Env, func(pair string) bool {
			return !strings.HasPrefix(pair, "A=") && !strings.HasPrefix(pair, "OWN=") // Project mode has variables of its own.
		})),
		cmp.Diff([]string{"own.example", "b.example", "a.example"}, got.Policy.AllowHosts),
		cmp.Diff([]string{dir + "/b.toml", dir + "/a.toml"}, got.Policy.PolicyFiles),
		cmp.Diff([]bool{true, true, true}, []bool{got.Policy.PrivateTmp, got.Policy.Scratch, got.Policy.GitWorktree}),
	} {
		if diff != "" {
			t.Error(diff)
		}
	}
}

func TestProjectModeRefusesTheHomeFolder(t *testing.T) {
	dir := newHome(t)
	link(t, "alias", "home")
	write(t, "home/project/.keep", "")
	for root, refused := range map[string]bool{"/": true, dir: true, "": true, "home": true, "alias": true, "home/project": false} {
		if err := policy.Apply(&confine.Command{Root: root}, policy.Project()); (err != nil) != refused {
			t.Errorf("root %q: %v", root, err)
		}
	}
}

func TestEachProjectHasItsOwnCache(t *testing.T) {
	dir := newHome(t)
	write(t, "other/root/.keep", "")
	cache := func(root string) []string {
		return apply(t, confine.Command{Root: root}, policy.Preset("go")).Policy.Write
	}
	first := cache("root")
	if len(first) != 1 || !strings.HasPrefix(first[0], dir+"/home/") {
		t.Fatalf("the grants are %q", first)
	}
	if !slices.Equal(first, cache(dir+"/root/")) || slices.Equal(first, cache("other/root")) {
		t.Error("the cache does not follow the project")
	}
	if got := slices.Concat(cache(""), cache("home")); len(got) != 0 {
		t.Errorf("without a root, or inside it, there is the cache %q", got)
	}
	if err := os.Remove(first[0]); err != nil {
		t.Fatal(err)
	}
	link(t, first[0], dir+"/other")
	if got := cache("root"); len(got) != 0 {
		t.Errorf("a link in the cache's place became the grant %q", got)
	}
}

func TestSeedingFollowsNoLinkOutOfTheCache(t *testing.T) {
	dir := newHome(t)
	write(t, "home/.cargo/registry/cache/index/dep-1.crate", "")
	write(t, "victim/.keep", "")
	cache := apply(t, confine.Command{Root: "root"}, policy.Preset("rust")).Policy.Write[0]
	if _, err := os.Stat(cache + "/cargo/registry/cache/index/dep-1.crate"); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(cache + "/cargo"); err != nil {
		t.Fatal(err)
	}
	link(t, cache+"/cargo", dir+"/victim")
	apply(t, confine.Command{Root: "root"}, policy.Preset("rust"))
	if entries, _ := os.ReadDir("victim"); len(entries) != 1 {
		t.Errorf("seeding wrote %v outside the cache", entries)
	}
}

func TestGoKeepsTheProxyThatItWasShippedWith(t *testing.T) {
	dir := newHome(t)
	write(t, "sdk/bin/go", "")
	write(t, "home/go/pkg/mod/.keep", "")
	t.Setenv("PATH", dir+"/sdk/bin")
	proxy := func() string {
		cmd := confine.Command{Root: "root", Policy: confine.Policy{AllowHosts: []string{"proxy.example.org"}}}
		for _, pair := range apply(t, cmd, policy.Preset("go")).Env {
			if value, ok := strings.CutPrefix(pair, "GOPROXY="); ok {
				return value
			}
		}
		return ""
	}
	if got := proxy(); got != "" {
		t.Errorf("with no default to follow the cache, GOPROXY is %q", got)
	}
	write(t, "sdk/go.env", "# Defaults.\nGOPROXY=https://proxy.example.org,direct\n")
	if got, want := proxy(), "file://"+dir+"/home/go/pkg/mod/cache/download,https://proxy.example.org,direct"; got != want {
		t.Errorf("GOPROXY is %q, want %q", got, want)
	}
}

func TestAToolchainIsFoundUnderTheHomeButNotThroughTheRoot(t *testing.T) {
	dir := newHome(t)
	for _, version := range []string{"v9.1.0", "v20.9.0", "v20.11.0", "v22.0.0"} {
		write(t, "home/.nvm/versions/node/"+version+"/bin/node", "")
	}
	write(t, "home/.nvm/alias/default", "20\n")
	write(t, "home/private/bin/node", "")
	link(t, "root/bin", dir+"/home/private/bin")
	t.Setenv("PATH", dir+"/root/bin")

	got := apply(t, confine.Command{Root: "root"}, policy.Preset("node"))
	install := dir + "/home/.nvm/versions/node/v20.11.0"
	if !slices.Equal(got.Policy.Read, []string{install}) {
		t.Errorf("the read grants are %q", got.Policy.Read)
	}
	if !slices.ContainsFunc(got.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH="+install+"/bin:") }) {
		t.Errorf("the environment is %q", got.Env)
	}
}
