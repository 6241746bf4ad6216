//go:build linux

package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
)

const module = "github.com/confine/confine"

func checkout(t *testing.T) project {
	t.Parallel()
	needs.AnyBackend(t)
	testenv.Tool(t, "go")
	dir, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	return project{T: t, dir: dir, env: append(os.Environ(), "CGO_ENABLED=0")}
}

// confines requires that a program, given a root and another folder, wrote only to the root.
func (p project) confines(args func(root, outside string) []string) {
	p.Helper()
	root, outside := testenv.TempDir(p), testenv.TempDir(p)
	out, _ := p.command(args(root, outside)...).CombinedOutput() // The refusal makes it fail.
	if !exists(root, "inside") || exists(outside, "outside") || !strings.Contains(string(out), "blocked") {
		p.Errorf("it did not confine: %s", out)
	}
}

func (p project) installedCommandConfines(bin string) {
	p.Helper()
	p.confines(func(root, outside string) []string {
		return []string{bin + "/confine", "run", "--root", root, "--", "sh", "-c", `echo x >inside; echo x >"$0/outside"`, outside}
	})
}

func TestInstallFromACheckout(t *testing.T) {
	p, bin := checkout(t), testenv.TempDir(t)
	p.plain("env", "GOBIN="+bin, "go", "install", "./cmd/confine")
	p.installedCommandConfines(bin)
}

// TestInstallFromAGitURL installs the last commit as a module, so it also shows
// that go.mod, go.sum and the file names are fit for one.
func TestInstallFromAGitURL(t *testing.T) {
	testenv.Long(t, "it compiles every dependency again")
	p, bin := checkout(t), testenv.TempDir(t)
	testenv.Tool(t, "git")
	if !exists(p.dir, ".git") {
		testenv.Skip(t, "this is not a git checkout")
	}
	repository := testenv.TempDir(t)
	p.plain("git", "clone", "-q", "--bare", p.dir, repository)
	cache := strings.TrimSpace(p.plain("go", "env", "GOMODCACHE"))
	proxy := strings.TrimSpace(p.plain("go", "env", "GOPROXY"))
	p.dir = testenv.TempDir(t)
	p.plain("env", "GOBIN="+bin, "GOMODCACHE="+testenv.TempDir(t), "GOFLAGS=-modcacherw",
		"GOPROXY=file://"+cache+"/cache/download,"+proxy, "GONOPROXY="+module, "GOSUMDB=off",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"go", "install", module+"/cmd/confine@latest")
	p.installedCommandConfines(bin)
}

func TestUseFromAnotherModule(t *testing.T) {
	p := checkout(t)
	source := p.dir
	p.dir = testenv.TempDir(t)
	p.copyIn("library")
	p.plain("go", "mod", "init", "example.org/user")
	p.plain("go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+source)
	p.plain("cp", source+"/go.sum", ".")
	p.plain("go", "build", "-mod=mod", "-o", "user")
	p.confines(func(root, outside string) []string { return []string{"./user", root, outside} })
}
