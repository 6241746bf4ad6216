//go:build linux

package test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/confine/confine"
	"github.com/confine/confine/internal/doctor"
	"github.com/confine/confine/internal/testenv"
)

func (p project) want(got, want string) {
	p.Helper()
	if !strings.Contains(got, want) {
		p.Errorf("got %q, want it to hold %q", got, want)
	}
}

// withOwnHome keeps the caller's real settings and caches out of the test.
func (p project) withOwnHome() project {
	p.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + testenv.TempDir(p)}
	return p
}

func TestCBuildAndGitCommit(t *testing.T) {
	everywhere(t, func(p project) {
		for _, tool := range []string{"cc", "make", "git"} {
			testenv.Tool(p, tool)
		}
		p = p.withOwnHome()
		p.copyIn("c")
		p.plain("git", "init", "-q")
		p.plain("git", "config", "--global", "user.name", "Test")
		p.plain("git", "config", "--global", "user.email", "test@example.org")
		p.want(p.ok("--", "sh", "-ec", "make -j2 check; git add .; git commit -qm built; git gc -q"), "2 + 3 = 5")
		p.want(p.plain("git", "log", "--format=%an: %s"), "Test: built")
		if changed := p.plain("git", "status", "--porcelain"); changed != "" {
			p.Errorf("the run left %s", changed)
		}
	})
}

func TestNodeTestRunner(t *testing.T) {
	everywhere(t, func(p project) {
		testenv.Tool(p, "node")
		p.copyIn("node")
		p.want(p.ok("--", "node", "--test"), "pass 3")
	})
}

func TestPythonProcessPool(t *testing.T) {
	everywhere(t, func(p project) {
		testenv.Tool(p, "python3")
		p.copyIn("python")
		for _, method := range []string{"fork", "spawn", "forkserver"} {
			p.want(p.ok("--", "python3", "pool.py", method), "285")
		}
	})
}

func TestJavaProgram(t *testing.T) {
	everywhere(t, func(p project) {
		testenv.Tool(p, "javac")
		p.copyIn("java")
		p.want(p.ok("--", "sh", "-ec", "javac Hello.java; java Hello"), "hello from a child")
		p.want(p.ok("--max-memory", "256M", "--", "java", "Hello"), "hello from a child")
	})
}

func TestShellAndArchiveIdioms(t *testing.T) {
	everywhere(t, func(p project) {
		testenv.Tool(p, "bash")
		testenv.Tool(p, "tar")
		p.want(p.ok("--root", p.dir, "--", "bash", "-ec", `
			cat <(echo substituted)
			mkdir -p "$ROOT/a/b" out
			echo text >a/b/file; chmod 640 a/b/file; touch -d @1000000000 a/b/file; ln -s file a/b/link
			tar cf a.tar a; tar xf a.tar --no-same-owner -C out; cp -a out/a copy
			stat -c '%a %Y' copy/b/file`), "substituted\n640 1000000000\n")
	})
}

func TestRuntimesStartUnderAMemoryLimit(t *testing.T) {
	everywhere(t, func(p project) {
		p.want(p.ok("--max-memory", "256M", "--", p.binary, "--version"), "confine")
		p.want(p.ok("--max-memory", "256M", "--", testenv.Tool(p, "node"), "-p", "6*7"), "42")
	})
}

func TestGoModuleWithACachedDependency(t *testing.T) {
	testenv.Long(t, "it compiles with an empty cache")
	everywhere(t, func(p project) {
		testenv.Tool(p, "go")
		p = p.withOwnHome()
		p.write(p.dir+"/go.mod", "module example.org/app\n\ngo 1.21\n")
		p.write(p.dir+"/app_test.go", `package app

import (
	"testing"

	"example.org/answer"
)

func TestAnswer(t *testing.T) { t.Log("the answer is", answer.Value, "in", t.TempDir()) }
`)
		p.plain("env", "GOPROXY=file://"+p.moduleProxy(), "GONOSUMDB=example.org", "go", "get", "example.org/answer@v1.0.0")
		p.want(p.ok("--", "go", "test", "-v", "./..."), "the answer is 42")
		if left := p.plain("ls", "-A"); left != "app_test.go\ngo.mod\ngo.sum\n" {
			p.Errorf("the project now holds %q", left)
		}
	})
}

// moduleProxy returns a folder that serves one small module.
func (p project) moduleProxy() string {
	const goMod = "module example.org/answer\n"
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, text := range map[string]string{"go.mod": goMod, "answer.go": "package answer\n\nconst Value = 42\n"} {
		file, err := archive.Create("example.org/answer@v1.0.0/" + name)
		p.must(err)
		_, err = file.Write([]byte(text))
		p.must(err)
	}
	p.must(archive.Close())
	proxy := testenv.TempDir(p)
	for name, text := range map[string]string{"list": "v1.0.0\n", "v1.0.0.info": `{"Version":"v1.0.0"}`, "v1.0.0.mod": goMod, "v1.0.0.zip": packed.String()} {
		p.write(filepath.Join(proxy, "example.org/answer/@v", name), text)
	}
	return proxy
}

// explained lists the standard library's tests that need what a backend withholds.
var explained = map[confine.Backend]map[string]string{
	confine.BackendNamespace: {
		"os/exec.TestFindExecutableVsNoexec": "it mounts a tmpfs, which takes a capability",
	},
	confine.BackendLandlock: {
		"os/exec.TestFindExecutableVsNoexec": "it mounts a tmpfs, which takes a capability",
	},
}

func TestGoStandardLibrary(t *testing.T) {
	testenv.Long(t, "it compiles and runs four of Go's test suites")
	const suitesVar = "CONFINE_TEST_SUITES"
	// Go otherwise keeps its cgroup's files open, and the test of inherited descriptors then skips.
	const noCgroup = "GODEBUG=containermaxprocs=0"
	packages := []string{"os/exec", "os/signal", "io/fs", "archive/tar"}
	testenv.Tool(t, "go")
	builder := project{T: t, env: os.Environ()}
	goroot := strings.TrimSpace(builder.plain("go", "env", "GOROOT"))
	suites := os.Getenv(suitesVar)
	if suites == "" {
		// The run as a user inherits the folder, and so need not compile them again.
		suites = testenv.TempDir(t)
		builder.plain(append([]string{"go", "test", "-c", "-o", suites}, packages...)...)
		builder.must(os.Setenv(suitesVar, suites))
		t.Cleanup(func() { os.Unsetenv(suitesVar) })
	}
	unconfined := map[string]suiteRun{}
	everywhere(t, func(p project) {
		for _, name := range packages {
			suite := []string{filepath.Join(suites, filepath.Base(name)+".test"), "-test.v"}
			source := filepath.Join(goroot, "src", name)
			if unconfined[name].passed == nil {
				control := p.withOwnHome().command(suite...)
				control.Dir, control.Env = source, append(control.Env, noCgroup)
				if doctor.Gather().Admin {
					// One of the tests makes a mount.
					control.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
				}
				out, _ := control.Output() // Only what passes here is asked of the confined run.
				unconfined[name] = parseSuite(out)
			}
			p.compare(name, unconfined[name], p.run(append([]string{"--dir", source, "--env", noCgroup, "--"}, suite...)...))
		}
	})
}

// A suiteRun names the tests that passed and failed. Some fail unconfined too, as for a uid with no account.
type suiteRun struct{ passed, failed []string }

func parseSuite(output []byte) (run suiteRun) {
	for _, match := range regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL): (\S+)`).FindAllStringSubmatch(string(output), -1) {
		if match[1] == "PASS" {
			run.passed = append(run.passed, match[2])
		} else {
			run.failed = append(run.failed, match[2])
		}
	}
	return run
}

func (p project) compare(name string, unconfined suiteRun, res confine.Result) {
	if len(unconfined.passed) == 0 {
		p.Fatalf("%s: nothing passes unconfined", name)
	}
	confined := parseSuite(res.Stdout)
	var differences []string
	wrong := false
	for _, test := range unconfined.passed {
		why, known := explained[p.backend][name+"."+test]
		passed := slices.Contains(confined.passed, test)
		switch {
		case !passed && known:
			differences = append(differences, fmt.Sprintf("%s (%s)", test, why))
		case !passed:
			wrong = true
			p.Errorf("%s.%s passes only unconfined", name, test)
		case known:
			p.Errorf("%s.%s passes now, so its explanation is stale", name, test)
		}
	}
	want := confine.StatusOK
	failsOnlyConfined := slices.ContainsFunc(confined.failed, func(test string) bool { return !slices.Contains(unconfined.failed, test) })
	if len(confined.failed) > 0 && !failsOnlyConfined {
		want = confine.StatusNonzero
	}
	if len(differences) == 0 && res.Status != want || wrong {
		res.Stdout = regexp.MustCompile(`(?m)^\s*(=== |--- PASS).*\n`).ReplaceAll(res.Stdout, nil)
		p.Errorf("%s: %s", name, show(res))
	}
	p.Logf("%s: %d pass unconfined and %d confined, status %s, differences %v", name, len(unconfined.passed), len(confined.passed), res.Status, differences)
}
