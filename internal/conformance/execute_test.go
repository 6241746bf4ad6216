//go:build linux || darwin

package conformance

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"testing"
)

func TestEveryRunGoesThroughExecute(t *testing.T) {
	names, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	var starters []string
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			selector, ok := node.(*ast.SelectorExpr)
			if !ok || selector.Sel.Name != "Run" {
				continue
			}
			owner, ok := selector.X.(*ast.Ident)
			if ok && slices.Contains([]string{"confine", "extended", "engine"}, owner.Name) {
				starters = append(starters, name)
			}
		}
	}
	if !slices.Equal(slices.Compact(starters), []string{"execute.go"}) {
		t.Errorf("runs start in %v, and only execute.go applies the handicap", starters)
	}
}
