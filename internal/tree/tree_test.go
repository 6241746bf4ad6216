//go:build linux || darwin

package tree

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/confine/confine/internal/testenv"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func openRoot(t *testing.T, dir string) *os.Root {
	t.Helper()
	root, err := os.OpenRoot(dir)
	must(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

func TestCopyKeepsWhatIsSafe(t *testing.T) {
	testenv.AlsoAsUser(t)
	src, dst, outside := testenv.TempDir(t), testenv.TempDir(t), testenv.TempDir(t)
	old := time.Unix(1e9, 0)
	must(t,
		WriteFiles(src, map[string]string{"closed/tool": "#!/bin/sh\n", "sparse": "head"}),
		os.Chmod(src+"/closed/tool", 0o750|os.ModeSetuid), os.Chtimes(src+"/closed/tool", old, old), os.Chmod(src+"/closed", 0o555),
		os.Truncate(src+"/sparse", 256<<20), os.Symlink(outside, src+"/link"), syscall.Mkfifo(src+"/fifo", 0o600),
	)
	must(t, Copy(t.Context(), dst, src))

	if info, err := os.Stat(dst + "/closed/tool"); err != nil || info.Mode() != 0o750 || !info.ModTime().Equal(old) {
		t.Errorf("tool = %v, %v", info, err)
	}
	if info, err := os.Stat(dst + "/closed"); err != nil || info.Mode().Perm() != 0o555 {
		t.Errorf("closed = %v, %v", info, err)
	}
	if target, err := os.Readlink(dst + "/link"); target != outside {
		t.Errorf("link = %q, %v", target, err)
	}
	if _, err := os.Lstat(dst + "/fifo"); err == nil {
		t.Error("the FIFO was copied")
	}
	info, err := os.Stat(dst + "/sparse")
	must(t, err)
	if blocks := info.Sys().(*syscall.Stat_t).Blocks; info.Size() != 256<<20 || blocks > 4096 {
		t.Errorf("the sparse file has %d bytes in %d blocks", info.Size(), blocks)
	}
}

func TestCopyRefusesItsOwnCopy(t *testing.T) {
	src := t.TempDir()
	must(t, os.Mkdir(src+"/copy", 0o700))
	if err := Copy(t.Context(), src+"/copy", src); err == nil {
		t.Error("a folder was copied into itself")
	}
}

func TestDigestIgnoresWhereHolesAre(t *testing.T) {
	dir, zeros := t.TempDir(), strings.Repeat("\x00", 1<<20)
	must(t, WriteFiles(dir, map[string]string{"dense": "a" + zeros + "b", "sparse": "a", "moved": zeros + "ab", "longer": "a" + zeros + "b\x00"}))
	file, err := os.OpenFile(dir+"/sparse", os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt([]byte("b"), 1<<20+1)
	must(t, err, file.Close())
	digest := func(name string) string {
		sum, err := Digest(openRoot(t, dir), name)
		must(t, err)
		return sum
	}
	if digest("dense") != digest("sparse") || digest("dense") == digest("moved") || digest("dense") == digest("longer") {
		t.Error("digests do not follow content")
	}
}

func TestOpenTakesOnlyRegularFiles(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/file", nil, 0o600), os.Symlink("file", dir+"/link"), syscall.Mkfifo(dir+"/fifo", 0o600))
	for name, want := range map[string]bool{"file": true, "link": false, "fifo": false, ".": false} {
		file, err := Open(openRoot(t, dir), name)
		if (err == nil) != want {
			t.Errorf("Open(%q): %v", name, err)
		}
		file.Close()
	}
}

func TestRemoveCopesWithClosedAndDeepFolders(t *testing.T) {
	testenv.AlsoAsUser(t)
	dir, outside := filepath.Join(testenv.TempDir(t), "tree"), testenv.TempDir(t)
	must(t, os.Mkdir(dir, 0o700), os.WriteFile(outside+"/keep", nil, 0o600), os.Symlink(outside, dir+"/link"))
	level := openRoot(t, dir)
	for range 100 { // Far past the longest path.
		name := strings.Repeat("d", 100)
		must(t, level.Mkdir(name, 0o700))
		next, err := level.OpenRoot(name)
		must(t, err, level.Chmod(".", 0), level.Close())
		level = next
	}
	must(t, level.Close(), Remove(dir))
	if _, err := os.Lstat(dir); err == nil {
		t.Error("the tree is still there")
	}
	if _, err := os.Stat(outside + "/keep"); err != nil {
		t.Error("a link was followed:", err)
	}
}

func TestWriteFilesStaysInside(t *testing.T) {
	base := t.TempDir()
	dir, outside := base+"/in", base+"/out"
	must(t, os.Mkdir(dir, 0o700), WriteFiles(base, map[string]string{"out/file": "old"}),
		os.Symlink(outside, dir+"/folder"), os.Symlink(outside+"/file", dir+"/file"))
	for _, name := range []string{outside + "/file", "../out/file", "a/../../out/file", `..\out`, `C:\x`, "folder/file", "", ".", "a/", "a\x00"} {
		if err := WriteFiles(dir, map[string]string{name: "new"}); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	for _, files := range []map[string]string{{"a": "", "a/b": ""}, {"a": "", "./a": ""}} {
		if CheckFiles(files) == nil {
			t.Errorf("%v was accepted", files)
		}
	}
	must(t, WriteFiles(dir, map[string]string{"file": "new", "./lib/x": "new"}))
	for path, want := range map[string]string{outside + "/file": "old", dir + "/file": "new", dir + "/lib/x": "new"} {
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s holds %q, want %q", path, got, want)
		}
	}
}

func TestANameIsAtMost255Bytes(t *testing.T) {
	longest := strings.Repeat("n", 255)
	must(t, WriteFiles(t.TempDir(), map[string]string{longest + "/" + longest: ""}))
	for _, name := range []string{longest + "n", longest + "n/file"} {
		if CheckFiles(map[string]string{name: ""}) == nil {
			t.Errorf("a path of %d bytes was accepted", len(name))
		}
	}
}

func TestRootDoesNotCopyWhatIsPrivateToOthers(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Skip(t, "only root can read another user's private files")
	}
	const other = 65534
	for _, row := range []struct {
		name    string
		mode    os.FileMode
		group   int
		refused bool
	}{
		{"sub/file", 0o644, other, false},
		{"sub/file", 0o640, other, true},
		{"sub/file", 0o640, os.Getegid(), false},
		{"sub/file", 0o604, os.Getegid(), true},
		{"sub", 0o755, other, false},
		{"sub", 0o744, other, true},
		{".", 0o700, other, true},
	} {
		src, dst := t.TempDir(), t.TempDir()
		path := filepath.Join(src, row.name)
		must(t, WriteFiles(src, map[string]string{"sub/file": "text"}), os.Chown(path, other, row.group), os.Chmod(path, row.mode))
		err := Copy(t.Context(), dst, src)
		if text, _ := os.ReadFile(dst + "/sub/file"); errors.Is(err, errPrivate) != row.refused || (len(text) == 0) != row.refused {
			t.Errorf("%+v: the copy holds %q: %v", row, text, err)
		}
	}
}
