//go:build linux || darwin

package overlay_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/testenv/needs"
	"github.com/confine/confine/internal/tree"
	"github.com/confine/confine/overlay"
)

func TestShow(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		s := newScene(t, w)
		s.run(`umask 022; printf 13 >>text; rm gone; chmod 755 tool; ln -s text link; printf 'a\0b' >binary; touch sub/file
			mkdir .vscode; printf 'hidden\r\033[2Kshown\n' >.vscode/tasks.json; : >"$(printf 'a\033\nb')"`)
		want := "# changes to " + s.root + `
# warning: .vscode/tasks.json: the host may later run this: an editor start-up file
# new folder .vscode, mode 0755
diff --git a/.vscode/tasks.json b/.vscode/tasks.json
new file mode 100644
--- /dev/null
+++ b/.vscode/tasks.json
@@ -0,0 +1 @@
+hidden\x0d\x1b[2Kshown
# escaped: .vscode/tasks.json has control characters or bytes that are not UTF-8
diff --git "a/a\033\012b" "b/a\033\012b"
new file mode 100644
diff --git a/binary b/binary
new file mode 100644
Binary files /dev/null and b/binary differ
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1 +0,0 @@
-gone
diff --git a/link b/link
new file mode 120000
--- /dev/null
+++ b/link
@@ -0,0 +1 @@
+text
\ No newline at end of file
diff --git a/text b/text
--- a/text
+++ b/text
@@ -10,3 +10,4 @@
 10
 11
 12
+13
\ No newline at end of file
diff --git a/tool b/tool
old mode 100644
new mode 100755
`
		if diff := cmp.Diff(want, s.show()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestGitCanApplyWhatIsShown(t *testing.T) {
	git := testenv.Tool(t, "git")
	s, random := newScene(t, way{backend: needs.AnyBackend(t)}), rand.New(rand.NewPCG(1, 2))
	before, after := map[string]string{}, map[string]string{}
	for i := range 40 {
		name := fmt.Sprintf("file %d", i)
		for range random.IntN(20 * (i + 1)) {
			line := fmt.Sprint(random.IntN(30), []string{"\n", "\r\n", ""}[random.IntN(20)/9])
			if random.IntN(12) > 0 {
				before[name] += line
			}
			if random.IntN(12) > 0 {
				after[name] += line
			}
		}
	}
	s.must(tree.WriteFiles(s.root, before), tree.WriteFiles(s.outside, after))
	const script = `rm file\ *; cp "$OUTSIDE"/file\ * .; rm gone; ln -s text gone; chmod +x tool; : >empty`
	want := s.direct(script)
	s.run(script)
	s.must(os.WriteFile(s.outside+"/patch", []byte(s.show()), 0o600))
	s.edit(git + " apply --whitespace=nowarn $OUTSIDE/patch")
	s.same(s.root, want)
}

func TestStartupFilesAreFlagged(t *testing.T) {
	s := newScene(t, way{backend: needs.AnyBackend(t)})
	flagged := map[string]bool{
		"x/.git/hooks/pre-commit": true, "x/.git/config": true, "x/.git/modules/m/hooks/post-merge": true, "y/.git": true,
		".BashRC": true, "sub/.envrc": true, ".config/fish/config.fish": true, ".nvim.lua": true, "v/site-packages/x.pth": true,
		"x/.git/index": false, "hooks/use.js": false, "config": false, "model.pth": false, "bashrc": false,
	}
	var script strings.Builder
	for name := range flagged {
		fmt.Fprintf(&script, "mkdir -p $(dirname %s); echo x >%[1]s\n", name)
	}
	s.run(script.String())
	changes, err := overlay.Changes(s.dir)
	s.must(err)
	for _, change := range changes {
		if want, ok := flagged[change.Path]; ok && want == (change.Warning != "") {
			delete(flagged, change.Path)
		}
	}
	if len(flagged) > 0 {
		t.Errorf("wrongly flagged: %v", flagged)
	}
}
