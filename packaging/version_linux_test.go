// Package packaging tests the scripts in this folder. packaging/check tests what they build.
package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

type checkout struct {
	t   *testing.T
	dir string
}

func newCheckout(t *testing.T) checkout {
	testenv.Tool(t, "git")
	testenv.Tool(t, "bash")
	c := checkout{t, t.TempDir()}
	c.git("init", "-q")
	c.commit()
	return c
}

func (c checkout) run(program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = c.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TZ=JST-9", "GIT_CONFIG_NOSYSTEM=1", "GIT_COMMITTER_DATE=2026-01-02T04:04:05+01:00"}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (c checkout) git(args ...string) string {
	out, err := c.run("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	if err != nil {
		c.t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return out
}

func (c checkout) commit() { c.git("commit", "-q", "--allow-empty", "-m", "change") }

func (c checkout) version(format string) (string, error) {
	script, err := filepath.Abs("version")
	if err != nil {
		c.t.Fatal(err)
	}
	return c.run(script, format)
}

func TestVersionInEachFormat(t *testing.T) {
	for _, tc := range []struct {
		name, tags             string
		later, dirty           bool
		semver, system, pep440 string
	}{
		{"no tag", "nightly", false, false, "0.0.0-TIME-HASH", "0.0.0~TIME.HASH", "0.0.0.devTIME+gHASH"},
		{"release", "v1.2.3", false, false, "1.2.3", "1.2.3", "1.2.3"},
		{"candidate", "v1.2.3-beta.10 v1.2.3-beta.9", false, false, "1.2.3-beta.10", "1.2.3~beta.10", "1.2.3b10"},
		{"promoted candidate", "v2.0.0-rc.1 v2.0.0", false, false, "2.0.0", "2.0.0", "2.0.0"},
		{"after a release", "v1.2.9", true, false, "1.2.10-0.TIME-HASH", "1.2.10~0.TIME.HASH", "1.2.10.devTIME+gHASH"},
		{"after a candidate", "v1.2.3-rc.1", true, false, "1.2.3-rc.1.0.TIME-HASH", "1.2.3~rc.1.0.TIME.HASH", "1.2.3rc1.post0.devTIME+gHASH"},
		{"changed release", "v1.2.3", false, true, "1.2.3+dirty", "1.2.3+dirty", "1.2.3+dirty"},
		{"changed", "", false, true, "0.0.0-TIME-HASH+dirty", "0.0.0~TIME.HASH+dirty", "0.0.0.devTIME+gHASH.dirty"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			c := newCheckout(t)
			for tag := range strings.FieldsSeq(tc.tags) {
				c.git("tag", tag)
			}
			if tc.later {
				c.commit()
			}
			if tc.dirty {
				write(t, filepath.Join(c.dir, "new.go"), "")
			}
			fill := strings.NewReplacer("TIME", "20260102030405", "HASH", c.git("rev-parse", "HEAD")[:12])
			for format, want := range map[string]string{"go": "v" + tc.semver, "semver": tc.semver, "deb": tc.system, "rpm": tc.system, "pep440": tc.pep440} {
				if got, err := c.version(format); err != nil || got != fill.Replace(want) {
					t.Errorf("%s: got %q, %v; want %q", format, got, err, fill.Replace(want))
				}
			}
		})
	}
}

func TestATagThatCannotBeSpeltIsRefused(t *testing.T) {
	for _, tag := range []string{"v1.2", "v1.02.3", "v1.2.3-nightly"} {
		c := newCheckout(t)
		c.git("tag", tag)
		if out, err := c.version("go"); err == nil || !strings.Contains(out, "cannot spell the tag "+tag) {
			t.Errorf("%s: got %q, %v", tag, out, err)
		}
	}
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
