//go:build unix

package target

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/confine/confine/internal/testenv"
)

func TestTargetArrivesAsItLeft(t *testing.T) {
	from, to, then := testenv.TempDir(t), testenv.TempDir(t), time.Unix(1e9, 5e8)
	in := func(name string) string { return filepath.Join(from, name) }
	var archive bytes.Buffer
	if err := errors.Join(
		os.Mkdir(in("a é"), 0o700), os.WriteFile(in("a é/run"), []byte("text"), 0o700), os.Chmod(in("a é/run"), 0o751|fs.ModeSetuid),
		os.Chtimes(in("a é/run"), then, then), os.Chmod(in("a é"), 0o555), os.Symlink("/nowhere", in("link")), syscall.Mkfifo(in("fifo"), 0o600),
		Pack(&archive, from), Unpack(to, &archive),
	); err != nil {
		t.Fatal(err)
	}
	for name, mode := range map[string]fs.FileMode{"a é": fs.ModeDir | 0o555, "a é/run": 0o751} {
		if info, err := os.Lstat(filepath.Join(to, name)); err != nil || info.Mode() != mode || !info.IsDir() && !info.ModTime().Equal(then) {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	text, _ := os.ReadFile(filepath.Join(to, "a é/run"))
	link, _ := os.Readlink(filepath.Join(to, "link"))
	if _, err := os.Lstat(filepath.Join(to, "fifo")); err == nil || string(text) != "text" || link != "/nowhere" {
		t.Errorf("file %q, link %q, fifo %v", text, link, err)
	}
}

func TestBadArchiveIsRefusedAndWritesNothingOutside(t *testing.T) {
	outside := t.TempDir()
	link := tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside}
	for name, headers := range map[string][]tar.Header{
		"climbs":       {{Name: "../" + filepath.Base(outside) + "/x"}},
		"absolute":     {{Name: outside + "/x"}},
		"through link": {link, {Name: "link/x"}},
		"onto link":    {{Typeflag: tar.TypeSymlink, Name: "x", Linkname: outside + "/x"}, {Name: "x"}},
		"fifo":         {{Typeflag: tar.TypeFifo, Name: "x"}},
		"too large":    {{Name: "x", Size: maxBytes + 1}},
	} {
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for _, header := range headers {
			if err := out.WriteHeader(&header); err != nil {
				t.Fatal(err)
			}
		}
		err := Unpack(t.TempDir(), &archive)
		if written, _ := os.ReadDir(outside); err == nil || len(written) > 0 || errors.Is(err, errTooLarge) != (name == "too large") {
			t.Errorf("%s: %v, wrote %v", name, err, written)
		}
	}
}
