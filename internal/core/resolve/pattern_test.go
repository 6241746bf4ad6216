//go:build unix

package resolve

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/confine/confine/internal/core/plan"
	"github.com/confine/confine/internal/testenv"
)

// hideIn resolves one value of --hide, in which @ is the top of the tree.
func hideIn(top, given string) (*Request, *plan.Failure) {
	return Resolve(Spec{Root: top + "/root", Hide: []string{strings.ReplaceAll(given, "@", top)}})
}

func TestPatterns(t *testing.T) {
	type paths = []string
	keys := paths{"root/a.pem", "root/ab.pem", "root/d/b.pem", "root/d/e/c.pem", "root/d/e/open", "out/x.pem"}
	for _, c := range []struct {
		given        string
		tree         paths
		hidden, says string
	}{
		{"**/*.pem", keys, "root/a.pem root/ab.pem root/d/b.pem root/d/e/c.pem", ""},
		{"?.pem", keys, "root/a.pem root/d/b.pem root/d/e/c.pem", ""},
		{"./*.pem", keys, "root/a.pem root/ab.pem", ""},
		{"*/*.pem", keys, "root/d/b.pem", ""},
		{"d/**/**/c.*", keys, "root/d/e/c.pem", ""},
		{"d/**", keys, "root/d", ""},
		{"d/*/", keys, "root/d/e", ""},
		{"**", keys, "root/a.pem root/ab.pem root/d", ""},
		{"@/root/d/*.pem", keys, "root/d/b.pem", ""},
		{"@/via/?.pem", append(keys, "via -> root"), "root/a.pem", ""},
		{"via/*.pem", append(keys, "root/via -> d"), "root/d/b.pem", ""},
		{"app/[id]/*.key", paths{"root/app/[id]/a.key", "root/app/i/a.key"}, "root/app/[id]/a.key", ""},
		{"**/[id]/*", paths{"root/[id]/a", "root/i/a"}, "root/[id]/a", ""},
		{"*.key", keys, "", "matches nothing"},
		{"missing/*", keys, "", "matches nothing"},

		{"@/out/a*", paths{"out/a*", "out/ab"}, "out/a*", ""},
		{"@/root/a*", paths{"root/a*", "root/ab"}, "root/a* root/ab", ""},
		{"**/.env*", paths{"root/.env", "root/**/.env*"}, "root/**/.env* root/.env", ""},
		{"**/.env*", paths{"root/.env", "root/** -> ../out", "out/.env*"}, "root/.env", ""},
		{"@/root/**/.env*", paths{"root/.env", "root/** -> ../out", "out/.env*"}, "root/.env", ""},

		{".env*", paths{"root/.env -> d/real", "root/d/real"}, "root/d/real", ""},
		{".env*", paths{"root/.env -> ../out/real", "out/real"}, "root/.env", "not its target"},
		{".env*", paths{"root/.env -> .", "root/.env2 -> .env2", "root/.env3 -> none"}, "root/.env root/.env2 root/.env3", "(and 2 more)"},
		{"*.pem", paths{"root/via -> ../out", "root/loop -> .", "out/x.pem"}, "", "matches nothing"},

		{"@/out/*.pem", keys, "", "refused: only in the root"},
		{"@/**/*.pem", keys, "", "refused: only in the root"},
		{"../out/*.pem", keys, "", "refused: only in the root"},
		{"via/*.pem", append(keys, "root/via -> ../out"), "", "refused: only in the root"},
		{"*/../a.pem", keys, "", "refused: cannot follow a wildcard"},
		{"d/**.pem", keys, "", "refused: must stand alone"},
		{"**/*.{pem,key}", keys, "", "refused: stand for themselves"},
		{"**/[ab].pem", keys, "", "refused: stand for themselves"},
		{"@/root/[ab].pem", keys, "", "stand for themselves"},
		{"*.pem", paths{"root" + strings.Repeat("/d", maxDepth+1) + "/"}, "", "refused: nested more than"},
		{"./*.pem", paths{"root/a.pem", "root" + strings.Repeat("/d", maxDepth+1) + "/"}, "root/a.pem", ""},
	} {
		t.Run(c.given, func(t *testing.T) {
			top := grow(t, c.tree...)
			t.Chdir(top + "/root")
			req, failure := hideIn(top, c.given)
			if why, refused := strings.CutPrefix(c.says, "refused: "); refused || failure != nil {
				if !refused || failure == nil || failure.Code != plan.Invalid || !strings.Contains(failure.Message, why) {
					t.Fatalf("got %+v, want %q", failure, c.says)
				}
				return
			}
			said := strings.Join(req.Warnings, "\n")
			if got := beneath(top, req.Hidden); got != c.hidden || !strings.Contains(said, c.says) || c.says == "" && said != "" {
				t.Errorf("hidden: %s\nwarnings: %s", got, said)
			}
		})
	}
}

func TestARootWithAWildcardInItsName(t *testing.T) {
	top := grow(t, "a*/key", "a*/open", "ab/key")
	req, failure := Resolve(Spec{Root: top + "/a*", Hide: []string{top + "/a*/k*"}})
	if failure != nil || beneath(top, req.Hidden) != "a*/key" {
		t.Errorf("%+v, %+v", failure, req)
	}
}

func TestLinksOnTheWayToAMatchAreHeld(t *testing.T) {
	top := grow(t, "root/via -> d", "root/d/a.pem -> ../real", "root/real")
	req, failure := hideIn(top, "via/*.pem")
	if failure != nil || beneath(top, req.Protected) != "root/d/a.pem root/via" {
		t.Errorf("%+v, %+v", failure, req)
	}
}

func TestAHardLinkedMatchIsWarnedOf(t *testing.T) {
	top := grow(t, "root/.env")
	if err := os.Link(top+"/root/.env", top+"/root/copy"); err != nil {
		t.Fatal(err)
	}
	if req, failure := hideIn(top, ".env*"); failure != nil || !strings.Contains(fmt.Sprint(req.Warnings), "hard links") {
		t.Errorf("%+v, %+v", failure, req)
	}
}

func TestAClosedFolderDoesNotShelterAMatch(t *testing.T) {
	for _, mode := range []os.FileMode{0, 0o100, 0o400} {
		top := grow(t, "root/d/e/.env")
		if err := os.Chmod(top+"/root/d", mode); err != nil {
			t.Fatal(err)
		}
		req, failure := hideIn(top, ".env*")
		if err := os.Chmod(top+"/root/d", 0o700); err != nil {
			t.Fatal(err)
		}
		if failure == nil && beneath(top, req.Hidden) != "root/d/e/.env" || failure != nil && !strings.Contains(failure.Hint, "chmod") {
			t.Errorf("mode %o: %+v", mode, failure)
		}
	}
}

func TestTooManyMatchesAreRefused(t *testing.T) {
	var flat, deep []string
	for i := range maxMatches {
		flat = append(flat, fmt.Sprint("root/.env", i))
	}
	for i := range maxHolders/maxDepth + 1 {
		deep = append(deep, fmt.Sprint("root/", i, strings.Repeat("/d", maxDepth-1), "/.env"))
	}
	top := grow(t, append(flat, "root/.e")...)
	if _, failure := hideIn(top, ".env*"); failure != nil {
		t.Errorf("at the limit: %+v", failure)
	}
	if _, failure := hideIn(top, ".e*"); failure == nil || !strings.Contains(failure.Message, "more than 1000 paths") {
		t.Errorf("past the limit: %+v", failure)
	}
	if _, failure := hideIn(grow(t, deep...), ".env*"); failure == nil || !strings.Contains(failure.Message, "more than 2000 folders") {
		t.Errorf("in many folders: %+v", failure)
	}
}

func TestAMatchWithTooLongAPathIsRefused(t *testing.T) {
	// Some depth puts the folder within the longest path, and the match beyond it.
	for depth := 1; depth < 22; depth++ {
		top := grow(t)
		root, err := os.OpenRoot(top + "/root")
		if err != nil {
			t.Fatal(err)
		}
		folder := strings.Repeat(strings.Repeat("d", 200)+"/", depth)
		if err := root.MkdirAll(folder+".env"+strings.Repeat("x", 250), 0o755); err != nil {
			t.Fatal(err)
		}
		root.Close()
		if req, failure := hideIn(top, ".env*"); failure == nil && beneath(top, req.Hidden) == "" {
			t.Errorf("at depth %d nothing is hidden, and the run goes on", depth)
		}
	}
}

func TestMove(t *testing.T) {
	top := grow(t, "root/d/.env", "root/.env.out -> ../out", "root/keys/a", "out")
	copied := testenv.TempDir(t)
	moved, failure := Move(Hide, []string{"plain", ".env*", top + "/root/keys/**"}, top+"/root", copied)
	if failure != nil || !slices.Equal(moved.Paths, []string{"plain"}) ||
		!slices.Equal(moved.Matches, []string{top + "/root/d/.env", top + "/root/keys"}) ||
		!slices.Equal(moved.Patterns, []string{copied + "/**/.env*", copied + "/keys/**"}) {
		t.Errorf("%+v, %+v", failure, moved)
	}
}
