package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/confine/confine/internal/testenv"
	"github.com/confine/confine/internal/tree"
)

// listing describes all that a run could tell about the files in dir.
func listing(dir string) string {
	var text strings.Builder
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err := errors.Join(err, unix.Lstat(path, &stat)); err != nil {
			return err
		}
		names := make([]byte, 256)
		n, _ := unix.Llistxattr(path, names)
		link, _ := os.Readlink(path)
		fmt.Fprintf(&text, "%s %o %q %q", path, stat.Mode, names[:max(n, 0)], link)
		if link == "" {
			content, _ := os.ReadFile(path)
			fmt.Fprintf(&text, " %d %q", stat.Nlink, content)
			if path != dir && !strings.HasSuffix(path, "secret") {
				fmt.Fprint(&text, stat.Mtim)
			}
		}
		text.WriteByte('\n')
		return nil
	})
	if err != nil {
		return err.Error()
	}
	return text.String()
}

func writeMapped(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	if page[0] != '!' { // Read first, as tmpfs then sees no write.
		page[0] = '!'
	}
	return unix.Munmap(page)
}

func TestACopyIsMended(t *testing.T) {
	testenv.AlsoAsUser(t)
	for place, parent := range map[string]string{"temporary folder": testenv.TempDir(t), "tmpfs": "/dev/shm"} {
		t.Run(place, func(t *testing.T) {
			dir, err := os.MkdirTemp(parent, "confine-test-")
			if err != nil {
				testenv.Skip(t, "%v", err)
			}
			t.Cleanup(func() { _ = tree.Remove(dir) })
			testMending(t, dir)
		})
	}
}

func testMending(t *testing.T, dir string) {
	source, outside, root := testenv.TempDir(t), testenv.TempDir(t), dir+"/root"
	err := errors.Join(
		tree.WriteFiles(source, map[string]string{"kept": "k", "lib/a": "a", "lib/deep/b": "b", "lib/secret": "s"}),
		tree.WriteFiles(outside, map[string]string{"mine": "m"}), os.Symlink("lib", source+"/link"))
	if err != nil {
		t.Fatal(err)
	}
	store := NewStore(dir, source, []string{"lib/secret"})
	c, err := store.Copy(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	a, lib := root+"/lib/a", root+"/lib"
	clean, elsewhere := listing(root), listing(source)+listing(outside)
	original, _ := os.Stat(a)
	var kept, now unix.Stat_t
	_ = unix.Stat(root+"/kept", &kept)
	write := func(path string) error { return os.WriteFile(path, []byte("x"), 0o644) }
	for name, change := range map[string]func() error{
		"write, time restored": func() error { return errors.Join(write(a), os.Chtimes(a, time.Time{}, original.ModTime())) },
		"mmap":                 func() error { return writeMapped(a) },
		"link made elsewhere":  func() error { return errors.Join(os.Link(a, dir+"/twin"), write(dir+"/twin"), os.Remove(dir+"/twin")) },
		"chmod":                func() error { return os.Chmod(a, 0o777) },
		"closed folder":        func() error { return os.Chmod(lib, 0) },
		"folder's time":        func() error { return os.Chtimes(lib, time.Time{}, time.Unix(1, 0)) },
		"file's attribute":     func() error { return unix.Setxattr(a, "user.x", nil, 0) },
		"folder's attribute":   func() error { return unix.Setxattr(lib, "user.x", nil, 0) },
		"delete":               func() error { return os.RemoveAll(lib) },
		"add":                  func() error { return errors.Join(os.MkdirAll(lib+"/deep/x/y", 0o700), os.Chmod(lib+"/deep/x", 0)) },
		"swap":                 func() error { return os.Rename(lib+"/deep/b", a) },
		"rename a folder":      func() error { return os.Rename(lib, root+"/other") },
		"link for a folder":    func() error { return errors.Join(os.RemoveAll(lib), os.Symlink(outside, lib)) },
		"folder for a file":    func() error { return errors.Join(os.Remove(a), os.Mkdir(a, 0o700)) },
		"hollow file":          func() error { return write(lib + "/secret") },
	} {
		if err := change(); errors.Is(err, unix.ENOTSUP) {
			continue // An old tmpfs has no attributes for a run to set either.
		} else if err != nil || listing(root) == clean {
			t.Fatalf("%s changed nothing: %v", name, err)
		}
		c.Return()
		if c, err = store.Copy(t.Context(), root); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := listing(root); got != clean {
			t.Fatalf("after %s, want\n%sgot\n%s", name, clean, got)
		}
		if unix.Stat(root+"/kept", &now) != nil || stampOf(&now) != stampOf(&kept) {
			t.Fatalf("after %s, an unchanged file was copied again", name)
		}
	}
	if listing(source)+listing(outside) != elsewhere {
		t.Error("files outside the copy have changed")
	}
}
