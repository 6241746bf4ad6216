//go:build unix

package gitwatch

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyWhatCanRunAProgramIsWarnedOf(t *testing.T) {
	folder := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(folder, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
		if err != nil {
			t.Fatal(err)
		}
	}
	write("modules/a/b/HEAD", "")
	write("modules/a/b/config", "")
	write("modules/c/config", "[core]\n\tworktree = ../../checkout\n")
	for name, warned := range map[string]bool{
		"index": false, "modules/a/b/HEAD": false, "hooks/pre-commit": true, "commondir": true, "config.worktree": true,
		"modules/a/b/config": true, "modules/a/b/hooks/post-checkout": true, "modules/new/config": true, "checkout/.git": true,
	} {
		watch := Start([]string{folder})
		write(name, "changed")
		if got := watch.Changes(); (len(got) == 1 && strings.Contains(got[0], name)) != warned {
			t.Errorf("%s: %q", name, got)
		}
	}
}
