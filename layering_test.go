package confine

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

const module = "github.com/confine/confine"

// ranks lists every package, by its name below the module or below internal.
// Each imports only from rows below its own.
var ranks = [][]string{
	{"cmd/confined", "packaging/manual"},
	{"secrets", "service"},
	{"service/api"},
	{"service/mcpserver", "service/worker"},
	{"cmd/confine", "service/job"},
	{"cli", "conformance/tabulate"},
	{"prover"},
	{"cli/provecmd", "config/runflags", "conformance", "overlay", "policy", "proof", "report/suggest"},
	{"cli/terminal", "session"},
	{"cli/display", "config/settings", "extended", "findings"},
	{"."},
	{"engine", "secret/proxy"},
	{"secret"},
	{"report/observe"},
	{"replica", "report", "service/target"},
	{"config/limit", "config/toolchain", "service/datadir", "service/workdir"},
	{"config/units", "doctor", "engine/hook", "prover/hook", "report/gitwatch", "report/hint", "report/printable", "report/startup", "service/broker", "service/queue", "service/schema", "text", "tree"},
	// The core.
	{"core/supervise"},
	{"core/linux/launcher"},
	{"core/linux/broker"},
	{"core/linux/loopback"},
	{"core/backend", "core/darwin", "core/linux/decode", "core/linux/setup"},
	{"core/gateway", "core/linux/forkvm", "core/linux/meter", "core/linux/ptrace", "core/linux/seccomp", "core/resolve", "core/scratch"},
	{"core/control", "core/environ", "core/filelock", "core/gitconfig", "core/linux/sys", "core/plan", "core/wire"},
}

// harmless are the core's packages that any other may use, as none can start a process.
var harmless = []string{"core/control", "core/plan", "core/resolve", "core/filelock", "core/scratch", "core/environ", "core/gitconfig"}

// insiders may use the rest of the core too.
var insiders = []string{"engine", "report/observe", "cmd/confine", "secret", "secret/proxy"}

func shortName(dir string) string { return strings.TrimPrefix(dir, "internal/") }

func rank(name string) int {
	return slices.IndexFunc(ranks, func(row []string) bool { return slices.Contains(row, name) })
}

func inCore(name string) bool { return strings.HasPrefix(name, "core/") }

// objection says why a package may not import another, or nothing.
func objection(from, imported string, forDarwin bool) string {
	rest, ours := strings.CutPrefix(imported, module)
	to := shortName(path.Join(".", rest))
	thirdParty := strings.Contains(strings.Split(imported, "/")[0], ".") && !strings.HasPrefix(imported, "golang.org/x/")
	switch {
	case ours && rank(to) <= rank(from):
		return "it is not in a lower row"
	case ours && inCore(from) && !inCore(to):
		return "the core imports only itself"
	case ours && inCore(to) && !inCore(from) && !slices.Contains(harmless, to) && !slices.Contains(insiders, from):
		return "only the engine drives the core"
	case ours && strings.HasPrefix(to, "service") && !strings.HasPrefix(from, "service") && from != "cmd/confined" && from != "packaging/manual":
		return "only confined links the service"
	case imported == "github.com/spf13/cobra/doc" && from != "packaging/manual":
		return "the man page generator would slow the start of every run"
	case !ours && (inCore(from) || from == "engine" || from == ".") && (thirdParty || imported == "net/http"):
		return "the library stays on the standard library and golang.org/x"
	case (imported == "net/http" || imported == "crypto/tls") && from == "secret", to == "secret/proxy" && from != "secrets", to == "secrets" && from != "cmd/confined":
		return "HTTP and TLS would slow the start of every run"
	case imported == "unsafe" && from != "core/linux/sys" && from != "core/linux/forkvm" && !forDarwin:
		return "unsafe stays in two packages"
	}
	return ""
}

func eachSourceFile(t *testing.T, visit func(name, dir string, file *ast.File)) {
	if _, err := os.Stat("go.mod"); err != nil {
		testenv.Skip(t, "this user cannot read the checkout")
	}
	err := filepath.WalkDir(".", func(name string, _ fs.DirEntry, err error) error {
		name = filepath.ToSlash(name)
		forTests := strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata/") ||
			strings.HasPrefix(name, "test/") || strings.HasPrefix(name, "internal/testenv/") || strings.HasPrefix(name, "examples/")
		if err != nil || forTests || !strings.HasSuffix(name, ".go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			visit(name, path.Dir(name), file)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLayering(t *testing.T) {
	found := map[string]bool{}
	eachSourceFile(t, func(name, dir string, file *ast.File) {
		found[shortName(dir)] = true
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if why := objection(shortName(dir), imported, strings.HasSuffix(name, "_darwin.go")); why != "" {
				t.Errorf("%s imports %s: %s", name, imported, why)
			}
		}
	})
	ranked, all := slices.Sorted(slices.Values(slices.Concat(ranks...))), slices.Sorted(maps.Keys(found))
	if !slices.Equal(ranked, all) {
		t.Errorf("the packages are\n%v\nand those with a rank are\n%v", all, ranked)
	}
}

func TestEachCorePackageHasTests(t *testing.T) {
	eachSourceFile(t, func(_, dir string, _ *ast.File) {
		if tests, _ := filepath.Glob(dir + "/*_test.go"); inCore(shortName(dir)) && len(tests) == 0 {
			t.Fatalf("%s has no tests", dir)
		}
	})
}

func TestOnlyTheSupervisorAndTheHelperStartProcesses(t *testing.T) {
	starters := []string{"exec.Command", "exec.CommandContext", "exec.Cmd", "os.StartProcess", "syscall.StartProcess", "syscall.ForkExec", "syscall.Exec", "unix.Exec", "forkvm.ForkChild"}
	// setup's one exec is meant to fail. The conformance cases start their own victims and callers, never a user's command.
	// Package secret starts the proxy.
	// A session's supervisor is confine itself.
	allowed := []string{"internal/session", "internal/core/linux/launcher", "internal/core/linux/setup", "internal/core/darwin", "internal/conformance", "internal/secret"}
	// The janitor is a fork that runs a fixed script and no program.
	const janitor = "internal/core/linux/broker/janitor.go"
	found := 0
	eachSourceFile(t, func(name, dir string, file *ast.File) {
		ast.Inspect(file, func(node ast.Node) bool {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				if pkg, ok := selector.X.(*ast.Ident); ok && slices.Contains(starters, pkg.Name+"."+selector.Sel.Name) {
					found++
					if !slices.Contains(allowed, dir) && (name != janitor || pkg.Name != "forkvm") {
						t.Errorf("%s uses %s.%s", name, pkg.Name, selector.Sel.Name)
					}
				}
			}
			return true
		})
	})
	if found == 0 {
		t.Error("the search finds nothing, not even in the helper")
	}
}
