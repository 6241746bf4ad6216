package testenv

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// TempDir returns a folder that every user can enter, by a short path without
// links, which leaves room for a unix socket's name. It is removed with the
// test, whatever modes a command left in it.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := openDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := removeAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// UserDir is TempDir, owned by [User] when the test runs as root.
func UserDir(t testing.TB) string {
	t.Helper()
	dir := TempDir(t)
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, User, User); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func openDir() (string, error) {
	dir, err := os.MkdirTemp("", "cft")
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	// Whatever cannot be opened up here is reported by the second removal.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// openToAll reports whether any user can reach dir.
func openToAll(dir string) bool {
	for {
		info, err := os.Stat(dir)
		if err != nil || info.Mode()&0o001 == 0 {
			return false
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return true
		}
		dir = parent
	}
}
