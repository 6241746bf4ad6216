package confine

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/testenv"
)

const module = "github.com/confine/confine"

// core lists the enforcing packages. Each imports only from rows below its own.
var core = [][]string{
	{"."},
	{"internal/core/backend", "internal/core/supervise", "internal/core/scratch"},
	{"internal/core/linux/launcher", "internal/core/darwin"},
	{"internal/core/linux/broker", "internal/core/linux/meter", "internal/core/gateway"},
	{"internal/core/linux/seccomp", "internal/core/linux/forkvm", "internal/runopt", "internal/report/hint"},
	{"internal/core/plan", "internal/core/linux/sys", "internal/core/wire", "internal/tree"},
}

// aboveTheCore may use these of its packages, none of which can start a process.
var aboveTheCore = []string{".", "internal/core/backend", "internal/core/plan", "internal/runopt", "internal/tree", "internal/core/gateway", "internal/core/scratch", "internal/report/hint"}

func row(dir string) int {
	return slices.IndexFunc(core, func(row []string) bool { return slices.Contains(row, dir) })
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
	eachSourceFile(t, func(name, dir string, file *ast.File) {
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			rest, ours := strings.CutPrefix(imported, module)
			target, first := path.Join(".", rest), strings.Split(imported, "/")[0]
			var allowed bool
			switch {
			case row(dir) >= 0 && ours:
				allowed = row(target) > row(dir)
			case row(dir) >= 0:
				allowed = !strings.Contains(first, ".") && imported != "net/http" || strings.HasPrefix(imported, "golang.org/x/")
				allowed = allowed && (imported != "unsafe" || dir == "internal/core/linux/sys" || strings.HasSuffix(name, "_darwin.go"))
			case ours && row(target) >= 0:
				allowed = slices.Contains(aboveTheCore, target) || dir == "cmd/confine" && target == "internal/core/supervise"
			default:
				allowed = !strings.HasPrefix(target, "internal/service") || strings.HasPrefix(dir, "internal/service") || dir == "cmd/confined"
			}
			if !allowed {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	})
}

func TestOnlyTheSupervisorAndTheHelperStartProcesses(t *testing.T) {
	starters := []string{"exec.Command", "exec.CommandContext", "exec.Cmd", "os.StartProcess", "syscall.StartProcess", "syscall.ForkExec", "syscall.Exec", "unix.Exec", "forkvm.ForkChild"}
	// The conformance cases start their own victims and callers, never a user's command.
	allowed := []string{"internal/core/supervise", "internal/core/linux/launcher", "internal/core/darwin", "internal/conformance"}
	found := 0
	eachSourceFile(t, func(name, dir string, file *ast.File) {
		ast.Inspect(file, func(node ast.Node) bool {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				if pkg, ok := selector.X.(*ast.Ident); ok && slices.Contains(starters, pkg.Name+"."+selector.Sel.Name) {
					found++
					if !slices.Contains(allowed, dir) {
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
