//go:build unix

package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/confine/confine/internal/tree"
)

func TestCollect(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	files := map[string]string{"a.txt": "a", "d/b.txt": "b", "d/e/c.o": "", "[id]": "", "big/1": "", "big/2": "", "big/3": "3"}
	for i := range maxCollectedFiles + maxNamed + 2 {
		files[fmt.Sprint("many/", i)] = ""
	}
	if err := errors.Join(
		tree.WriteFiles(root, files), tree.WriteFiles(outside, map[string]string{"secret": "s"}),
		os.Symlink(outside, at("out")), os.Symlink(outside+"/secret", at("far")), os.Symlink("a.txt", at("near")), os.Symlink("d", at("via")),
		syscall.Mkfifo(at("fifo"), 0o600), os.Truncate(at("big/1"), maxCollectedBytes-1), os.Truncate(at("big/2"), 2),
	); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ glob, want, says string }{
		{"*.txt", "a.txt", ""},
		{"./d/?.txt", "d/b.txt", ""},
		{"**/*.txt", "a.txt d/b.txt", ""},
		{"d/**", "d/b.txt d/e/c.o", ""},
		{"**/**/e/**/*.o", "d/e/c.o", ""},
		{"[id]", "[id]", ""},
		{"d", "", `no file was found for "d"`},
		{"**/secret", "", "no file was found"},
		{"far", "", `"far" is left out: it is a link`},
		{"near", "", "it is a link"},
		{"out/secret", "", `"out" is left out: it is a link`},
		{"via/*", "", "it is a link"},
		{"fifo", "", "not a regular file"},
		{"fifo/*", "", "no file was found"},
		{"big/*", "big/1 big/3", `"big/2" is left out: its 2 bytes would pass the limit of 16 MiB`},
	} {
		found := collect(t.Context(), root, Globs{c.glob}, math.MaxInt64)
		found.noteUnmatched(Globs{c.glob})
		got, said := strings.Join(slices.Sorted(maps.Keys(found.files)), " "), strings.Join(found.omissions(), "\n")
		if got != c.want || !strings.Contains(said, c.says) || c.says == "" && said != "" {
			t.Errorf("%s: %q, and %q", c.glob, got, said)
		}
	}
	found := collect(t.Context(), root, Globs{"many/*"}, math.MaxInt64)
	if said := found.omissions(); len(found.files) != maxCollectedFiles || len(said) != maxNamed+1 || !strings.Contains(said[maxNamed], "2 more") {
		t.Errorf("%d files, and %q", len(found.files), said)
	}
}

func TestOmissionsFitTheRoomThatIsKeptForThem(t *testing.T) {
	var c collection
	for range maxNamed {
		c.leaveOut(strings.Repeat("\U000e0001", 100), errLink)
	}
	if text := must(json.Marshal(c.omissions())); len(text) > noteRoom || !strings.Contains(string(text), "more are left out") {
		t.Errorf("%d bytes: %.200s", len(text), text)
	}
}
